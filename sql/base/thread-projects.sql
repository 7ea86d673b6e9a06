-- Which project does each thread belong to?
-- One row per thread, with the project that its session started in.
SELECT threads.id AS thread_id, session_id, project FROM threads CROSS JOIN sessions USING (session_id)
