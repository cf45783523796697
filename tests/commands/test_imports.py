import subprocess
import sys


def test_it_is_imported_before_any_library():
    check = "import sys, fastlogreg.commands.imports; assert 'numpy' not in sys.modules"
    assert subprocess.run([sys.executable, "-c", check], check=False).returncode == 0
