"""Charts as plain data, and the HTML report that draws them. `fastlogreg.plot` draws them too."""
