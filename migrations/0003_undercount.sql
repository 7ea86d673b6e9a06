ALTER TABLE turns ADD COLUMN undercount_usd REAL DEFAULT 0.0;
ALTER TABLE turn_totals ADD COLUMN undercount_usd REAL DEFAULT 0.0;
ALTER TABLE unlogged_spend ADD COLUMN covers_since TEXT;
ALTER TABLE unlogged_spend ADD COLUMN covers_until TEXT;
