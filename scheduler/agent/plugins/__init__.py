"""Our own resource plugins. They meet the manager only on a socket, as any other plugin does."""
