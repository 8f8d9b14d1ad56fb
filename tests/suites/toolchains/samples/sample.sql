-- The input makes the table.
SELECT 'é ' || word FROM asked ORDER BY rowid;
