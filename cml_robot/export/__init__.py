"""Writing motions in other tools' formats."""
