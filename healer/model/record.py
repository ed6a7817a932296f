"""What all stored records have in common."""

from msgspec import Struct


class Record(Struct, frozen=True, kw_only=True, omit_defaults=True, rename="camel"):
    pass
