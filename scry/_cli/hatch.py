"""The build hook for hatchling, which puts a build's outputs in a wheel."""

from __future__ import annotations

import os
import re
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface
from hatchling.plugin import hookimpl

from scry.errors import ArgumentError, CompileError


class BuildHook(BuildHookInterface[Any]):
    PLUGIN_NAME = "scry"

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        from scry._cli import builder, config
        from scry._cli.plan import find_targets

        path = os.path.join(self.root, "pyproject.toml")
        if (project := config.read(path)) is None:
            raise ArgumentError(f"{path} has scry's build hook, but no [tool.scry] table.")
        if project.outputs.output is None:
            raise ArgumentError(f"{path}: [tool.scry] has `emit`, so it needs an `output` folder.")
        outcome = builder.build(
            project, find_targets(project), {}, jobs=os.cpu_count() or 1, quiet=True
        )
        if outcome.errors:
            raise CompileError("\n".join(outcome.errors))
        for output in filter(None, (project.outputs.output, project.outputs.python)):
            relative = os.path.relpath(output, self.root).replace(os.sep, "/")
            build_data["artifacts"].append("/" + re.sub(r"([*?\[\\])", r"\\\1", relative))


@hookimpl
def hatch_register_build_hook() -> type[BuildHook]:
    return BuildHook
