"""What the scheduler talks about: inventory, requests, decisions and the books. No I/O."""
