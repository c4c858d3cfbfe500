"""What is sent of a project folder. It must agree with shared/client/project-files.ts."""
