"""The options that several commands share."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

Out = Annotated[Path, Option(metavar="DIR", help="The folder to write.")]
Model = Annotated[Path | None, Option(metavar="BUNDLE", help="A model bundle, in place of the one that ships.")]
ConfigFile = Annotated[Path | None, Option(metavar="FILE.yaml", help="Camera, telemetry and finder settings.")]
Engines = Literal["auto", "tensorrt", "openvino", "onnxruntime"]
Precisions = Literal["auto", "fp32", "fp16", "int8"]
EngineOption = Annotated[Engines, Option(help="`auto` takes the first of these that passes its self-check here.")]
PrecisionOption = Annotated[Precisions, Option(help="Of both networks. `auto` times them once, and remembers.")]
Data = Annotated[Path | None, Option(metavar="DIR", help="What the recipe's paths are relative to.")]
RecipeFile = Annotated[Path, Argument(help="A YAML recipe: see docs/training.md.")]
