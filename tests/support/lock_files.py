"""Lock files, as package managers write them."""

import base64
import hashlib
import json

HOST = "https://registry.invalid"


def package(name, version="1.0.0"):
    digest = base64.b64encode(hashlib.sha512(f"{name}{version}".encode()).digest()).decode()
    url = f"{HOST}/{name}/-/{name}-{version}.tgz"
    return {"version": version, "resolved": url, "integrity": f"sha512-{digest}"}


def npm(**packages):
    inside = {f"node_modules/{name}": fields for name, fields in packages.items()}
    return json.dumps({"lockfileVersion": 3, "packages": inside}, indent=2) + "\n"


def uv(version):
    digest = hashlib.sha256(version.encode()).hexdigest()
    url = f"{HOST}/{digest[:2]}/{digest[2:4]}/{digest[4:]}/a-{version}-py3-none-any.whl"
    return (
        f'version = 1\n\n[[package]]\nname = "a"\nversion = "{version}"\n'
        f'wheels = [{{ url = "{url}", hash = "sha256:{digest}", size = {ord(digest[0])} }}]\n'
    )
