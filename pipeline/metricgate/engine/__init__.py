"""Running a job: scanning its datasets on some workers, judging, and recording."""
