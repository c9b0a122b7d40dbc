"""The papers' tables: what each row runs, how to run it, and ours beside the published figures."""
