"""What the tests share: builders, an in-process service and a real one."""
