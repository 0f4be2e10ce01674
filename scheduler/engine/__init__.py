"""The one fit check: a fleet and a request in, a decision out. Pure, and columnar throughout."""
