"""A bundle: the folder that holds both networks, the species head and their manifest."""

import hashlib
import shutil
from dataclasses import dataclass
from pathlib import Path

from treescout.edge.documents import read_yaml, validate, write_document
from treescout.edge.errors import InputError
from treescout.edge.files import sha256
from treescout.edge.manifest import FORMAT_VERSION, NETWORKS, Manifest, Network, Precision
from treescout.edge.species import SpeciesHead

DEFAULT_BUNDLE = Path(__file__).parent / "default_bundle"
MANIFEST = "manifest.yaml"
HEAD = "head.npz"
REFERENCE = "reference.npz"
MAX_FILE_BYTES = 256 << 20


def graph_name(network: Network, precision: Precision) -> str:
    return f"{network}.{precision}.onnx"


@dataclass(frozen=True)
class Bundle:
    folder: Path
    manifest: Manifest

    @classmethod
    def open(cls, folder: Path | str | None = None) -> "Bundle":
        """The bundle in `folder`, or the one that ships with TreeScout."""
        folder = DEFAULT_BUNDLE if folder is None else Path(folder)
        path = folder / MANIFEST
        if not path.is_file():
            raise InputError(f"{folder} is not a model bundle: it has no {MANIFEST}")
        content = read_yaml(path)
        version = content.get("format_version") if isinstance(content, dict) else None
        if isinstance(version, int) and version > FORMAT_VERSION:
            raise InputError(f"{folder} has bundle format {version}, which needs a newer TreeScout")
        manifest = validate(content, Manifest, path)
        if manifest.head.backbone_id != manifest.treespecvit.backbone_id:
            raise InputError(f"{folder}: the species head was fitted to another backbone's embeddings")
        return cls(folder, manifest)

    @classmethod
    def seal(cls, folder: Path, manifest: Manifest) -> "Bundle":
        """Write the manifest of a folder that has just been filled, with the hash of each file."""
        files = {path.name: sha256(path) for path in sorted(folder.iterdir()) if path.name != MANIFEST}
        manifest = manifest.model_copy(update={"files": files})
        write_document(folder / MANIFEST, manifest)
        return cls(folder, manifest)

    @property
    def id(self) -> str:
        return hashlib.sha256(self.manifest.model_dump_json(exclude_defaults=True).encode()).hexdigest()[:16]

    def file(self, name: str) -> Path:
        """The path of one of the bundle's files, once it has been checked against the manifest."""
        path = self.folder / name
        if name not in self.manifest.files or not path.is_file():
            raise InputError(f"the bundle {self.folder} has no {name}")
        if sha256(path, MAX_FILE_BYTES) != self.manifest.files[name]:
            raise InputError(f"{path} is damaged: it does not match its hash in the manifest; copy the bundle again")
        return path

    def copy_files(self, folder: Path) -> None:
        """Start a new bundle, which `seal` finishes."""
        folder.mkdir()
        for name in self.manifest.files:
            shutil.copyfile(self.file(name), folder / name)

    def graph(self, network: Network, precision: Precision) -> Path:
        return self.file(graph_name(network, precision))

    def has(self, precision: Precision) -> bool:
        return all(graph_name(network, precision) in self.manifest.files for network in NETWORKS)

    def trusts(self, precision: Precision) -> bool:
        """Whether both graphs at this precision were measured to follow FP32."""
        gates = [self.manifest.gates.get(graph_name(network, precision)) for network in NETWORKS]
        return self.has(precision) and (precision != "int8" or all(gate and gate.passed for gate in gates))

    def head(self) -> SpeciesHead:
        return SpeciesHead.from_bytes(self.manifest.head, self.file(HEAD).read_bytes())
