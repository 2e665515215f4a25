#!/usr/bin/env python3
"""Prints a PATH prefix that holds the named programs, fetching them from conda-forge on first use.

Those that it lacks are taken from PATH, or else unpacked from the packages that apt offers, which needs no root.
Programs in KUBEBUILDER_ASSETS are taken from there. KUBERNETES_VERSION chooses another Kubernetes.
"""

import asyncio
import hashlib
import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

KUBERNETES = os.environ.get("KUBERNETES_VERSION", "1.34.3")
PACKAGES = {
    "etcd": "etcd==3.4.16",
    "kube-apiserver": f"kubernetes-server=={KUBERNETES}",
    "kubectl": f"kubernetes-client=={KUBERNETES}",
    "helm": "kubernetes-helm==4.2.0",
    "helm3": "kubernetes-helm==3.19.0",
    "terraform": "terraform==1.15.5",
    "terraform-provider": "terraform-provider-kubernetes==3.1.0",
    "opa": "opa==1.17.0",
    "prometheus": "prometheus==2.34.0",
    "syft": "syft==1.44.0",
    "crane": "crane==0.21.6",
    "actionlint": "actionlint==1.7.12",
    "shellcheck": "shellcheck==0.11.0",
}
PYTHON_PACKAGES = {
    "rattler": "py-rattler==0.30.2",
    "ruff": "ruff==0.17.9",
    "mypy": "mypy==2.5.0",
    "pre-commit": "pre-commit==4.7.0",
}
DEBIAN_PACKAGES = {"haproxy": "haproxy", "nft": "nftables"}
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "portkeeper"


def folder_for(specs: list[str]) -> Path:
    return CACHE / hashlib.sha256(" ".join(specs).encode()).hexdigest()[:12]


def from_pypi(names: list[str]) -> Path:
    specs = sorted({PYTHON_PACKAGES[name] for name in [*names, "rattler"]})
    folder = folder_for([*specs, sys.version])
    if not (folder / "complete").exists():
        venv.create(folder, with_pip=True, clear=True)
        subprocess.run(
            [folder / "bin/python", "-m", "pip", "install", "--quiet", *specs], check=True, stdout=sys.stderr
        )
        (folder / "complete").touch()
    return folder / "bin"


def from_conda_forge(names: list[str]) -> Path:
    specs = sorted(PACKAGES[name] for name in names)
    folder = folder_for(specs)
    if not (folder / "complete").exists():
        print("fetching", *specs, file=sys.stderr)
        subprocess.run([from_pypi([]) / "python", __file__, "--install", folder, *specs], check=True, stdout=sys.stderr)
        (folder / "complete").touch()
    return folder / "bin"


def from_debian(name: str) -> Path:
    if installed := shutil.which(name):
        return Path(installed).parent
    folder = folder_for(["apt", DEBIAN_PACKAGES[name]])
    if not (folder / "complete").exists():
        print("fetching", DEBIAN_PACKAGES[name], file=sys.stderr)
        for part in ["lists/partial", "archives/partial", "bin"]:
            (folder / part).mkdir(parents=True, exist_ok=True)
        apt = [
            "apt-get",
            "-qq",
            f"-oDir::State::Lists={folder}/lists",
            f"-oDir::Cache={folder}",
            "-oDebug::NoLocking=1",
        ]
        download = ["install", "--download-only", "--reinstall", "--no-install-recommends", DEBIAN_PACKAGES[name]]
        for arguments in [["update"], download]:
            subprocess.run([*apt, *arguments], check=True, stdout=sys.stderr)
        for package in folder.glob("archives/*.deb"):
            subprocess.run(["dpkg-deb", "--extract", package, folder / "root"], check=True)
        libraries = os.pathsep.join({str(library.parent) for library in folder.glob("root/**/lib*.so*")})
        program = folder / "bin" / name
        program.write_text(f'#!/bin/sh\nLD_LIBRARY_PATH="{libraries}" exec "{folder}/root/usr/sbin/{name}" "$@"\n')
        program.chmod(0o755)
        (folder / "complete").touch()
    return folder / "bin"


async def install(folder: str, specs: list[str]) -> None:
    # It exists only in the environment that from_pypi makes.
    import rattler

    records = await rattler.solve(["conda-forge"], specs, virtual_packages=rattler.VirtualPackage.detect())
    await rattler.install(records, folder, show_progress=False)


def main(names: list[str]) -> None:
    if unknown := [name for name in names if name not in PACKAGES | PYTHON_PACKAGES | DEBIAN_PACKAGES]:
        sys.exit(f"unknown program: {', '.join(unknown)}")
    folders = []
    if assets := os.environ.get("KUBEBUILDER_ASSETS"):
        folders.append(Path(assets).resolve())
        names = [name for name in names if not (folders[0] / name).exists()]
    if wanted := [name for name in names if name in PACKAGES]:
        folders.append(from_conda_forge(wanted))
    if wanted := [name for name in names if name in PYTHON_PACKAGES]:
        folders.append(from_pypi(wanted))
    folders += [from_debian(name) for name in names if name in DEBIAN_PACKAGES]
    print(os.pathsep.join(map(str, folders)))


if __name__ == "__main__":
    if sys.argv[1:2] == ["--install"]:
        asyncio.run(install(sys.argv[2], sys.argv[3:]))
        # rattler's threads can crash the interpreter as it shuts down.
        os._exit(0)
    main(sys.argv[1:])
