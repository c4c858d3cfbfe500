"""Makes the virtual environment that runs this start auto_resume, whatever a job does to PYTHONPATH."""

import sysconfig
from pathlib import Path

here = str(Path(__file__).parent)
# The package finds its own modules, so the folder need not stay on the path, where its sitecustomize would count.
line = f"import sys; sys.path.insert(0, {here!a}); import baton_auto_resume as b; del sys.path[0]; b.start()\n"
Path(sysconfig.get_path("purelib"), "baton_auto_resume.pth").write_text(line)
