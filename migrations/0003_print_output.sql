-- The output of `claude -p` and the Agent SDK, as a second source.
ALTER TABLE tool_calls ADD COLUMN is_printed INTEGER /* 1 if only the output of claude -p shows the call */ NOT NULL DEFAULT 0;
ALTER TABLE client_totals ADD COLUMN source TEXT /* transcript; result, for one that claude -p printed, whose usage is that since the result before; or last-result, if the earlier ones are missing */ NOT NULL DEFAULT 'transcript';
ALTER TABLE client_totals ADD COLUMN printed_usd REAL /* What a printed result's usage cost, by the client's own prices */ DEFAULT NULL;
ALTER TABLE client_totals ADD COLUMN is_fast INTEGER /* 1 if a printed result's run was in fast mode */ NOT NULL DEFAULT 0;
ALTER TABLE task_endings ADD COLUMN is_printed INTEGER /* 1 if only the output of claude -p shows it */ NOT NULL DEFAULT 0;
