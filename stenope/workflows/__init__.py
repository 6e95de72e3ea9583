"""One function per job: files in, stages, files out. Both front ends call these."""
