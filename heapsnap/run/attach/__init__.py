"""Records a process that is running already: it borrows one of its threads with ptrace, to load and start the core."""
