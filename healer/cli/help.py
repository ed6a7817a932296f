"""A command's help: its own few options and its examples first, and then the settings that many commands share."""

from typing import Any

from typer.core import TyperCommand, TyperOption

SETTINGS_HEADING = "Settings (most are also variables, such as HEALER_POLICY)"


class Command(TyperCommand):
    def format_help(self, ctx: Any, formatter: Any) -> None:
        sections: dict[str, list[tuple[str, str]]] = {"Arguments": [], "Options": [], SETTINGS_HEADING: []}
        for parameter in self.get_params(ctx):
            if record := parameter.get_help_record(ctx):
                is_an_option = isinstance(parameter, TyperOption)
                panel = getattr(parameter, "rich_help_panel", None)
                sections[panel or ("Options" if is_an_option else "Arguments")].append(record)

        self.format_usage(ctx, formatter)
        self.format_help_text(ctx, formatter)
        for heading, records in sections.items():
            if heading == SETTINGS_HEADING:
                self.format_epilog(ctx, formatter)
            if records:
                with formatter.section(heading):
                    formatter.write_dl(records)
