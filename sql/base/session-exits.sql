-- When did a client leave each session?
-- One row per running total that it wrote, which is what it does on leaving.
SELECT session_id, at FROM client_totals
