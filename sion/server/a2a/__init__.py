"""The Agent2Agent protocol over JSON-RPC, in its versions 0.3 and 1.0."""
