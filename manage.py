#!/usr/bin/env python3
"""The `stowage` subcommands, and Django's own."""

from web.main import manage

if __name__ == "__main__":
    manage()
