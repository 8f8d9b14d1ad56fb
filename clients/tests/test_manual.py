"""pip installs the package, as the manual says, and its README's example works."""

import os
import re
import shutil
import subprocess
import sys

from harness import ROOT, Case


class Manual(Case):
    def output(self, *command, **options):
        done = subprocess.run(
            command,
            cwd=self.folder,
            capture_output=True,
            text=True,
            timeout=120,
            check=False,
            **options,
        )
        self.assertEqual(done.returncode, 0, done.stderr)
        return done.stdout

    def test_pip_installs_from_a_folder_and_a_git_url(self):
        shutil.copytree(ROOT / "clients/python", self.folder / "clients/python")
        git = ["git", "-c", "user.name=test", "-c", "user.email=test@localhost"]
        for words in ["init", "add clients", "commit --no-gpg-sign --no-verify -m Snapshot"]:
            self.output(*git, *words.split())
        pip = [
            "/usr/bin/python3",
            "-m",
            "pip",
            "install",
            "--no-index",
            "--no-build-isolation",
            "--no-cache-dir",
        ]
        manual = (ROOT / "docs/api.md").read_text()
        sources = re.findall(r'^pip install "?([^"\n]+)', manual, re.MULTILINE)
        self.assertEqual(len(sources), 2)
        for name, written in zip("ab", sources):
            source = written.replace("$URL", f"file://{self.folder}")
            self.output(*pip, "--target", name, source)
            self.assertTrue((self.folder / name / "jaild/py.typed").exists())
            code = "import jaild.aio; print(jaild.__path__[0], jaild.run(['true']).verdict)"
            printed = self.output(
                sys.executable,
                "-S",
                "-c",
                code,
                env=os.environ | {"PYTHONPATH": str(self.folder / name)},
            )
            self.assertEqual(printed, f"{self.folder}/{name}/jaild ok\n")

    def test_the_example_in_the_packages_readme(self):
        readme = (ROOT / "clients/python/README.md").read_text()
        (code,) = re.findall(r"```python\n(.*?)```", readme, re.DOTALL)
        self.assertEqual(self.output(sys.executable, "-c", code), "ok Ada\n\n")
