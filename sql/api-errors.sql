-- How do API requests fail?
-- One row per model and kind of failure. `attempts` counts every failed try, `gave_up` those
-- after which the client stopped. Milliseconds.
SELECT
  model,
  error_class,
  count(*) AS attempts,
  sum(is_final) AS gave_up,
  coalesce(sum(retry_wait_ms), 0) AS retry_wait_ms,
  max(at) AS last_at
FROM api_failures
GROUP BY model, error_class
ORDER BY attempts DESC, model, error_class
