import json
import shutil


def test_a_retried_job_learns_no_file_twice(cli, clicks, tmp_path):
    for day in 1, 2:
        clicks(800, day).to_csv(tmp_path / f"day{day}.csv", index=False)
    shutil.copy(tmp_path / "day1.csv", tmp_path / "renamed.csv")
    cli("train", "day1.csv", "--label", "click", "-o", "m")

    def resume(*arguments, **keywords):
        return cli("train", *arguments, "--resume", "m", "-o", "m", "--json", **keywords)

    done = resume("renamed.csv", "day2.csv")
    assert json.loads(done.stdout)["rows"] == 800 and "skipping renamed.csv" in done.stderr
    before = (tmp_path / "m").read_bytes()
    assert json.loads(resume("day*.csv").stdout)["rows"] == 0
    with open(tmp_path / "day2.csv", "a") as grown:
        grown.write("a,1,1,1.5,True,0\n")
    assert "day2.csv has grown" in resume("day2.csv", status=1).stderr
    assert "conflicts" in resume("day2.csv", "--repeat", "--bits", "20", status=2).stderr
    assert (tmp_path / "m").read_bytes() == before
    assert json.loads(resume("day2.csv", "--repeat").stdout)["rows"] == 801
