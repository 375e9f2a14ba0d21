"""Arguments in, public calls, exit codes out."""
