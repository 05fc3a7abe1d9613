-- Builds, indexes and sorts @rows rows. Usage: sqlite3 :memory: '.parameter set @rows 250000' '.read rows.sql'
CREATE TABLE orders (id INTEGER PRIMARY KEY, customer TEXT, reference TEXT, amount REAL, note TEXT);
CREATE INDEX by_customer ON orders (customer, amount);
CREATE INDEX by_reference ON orders (reference);
WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < @rows)
INSERT INTO orders
SELECT n, 'customer-' || (n * 7919 % 5003), hex(n * 2654435761 % 4294967296), n * 31 % 10007 / 100.0,
       printf('%d items for order %08d', n % 17, n * 48271 % 2147483647)
FROM numbers;
SELECT count(*), max(note) FROM (SELECT note FROM orders ORDER BY upper(note), amount LIMIT -1 OFFSET 1);
SELECT customer, sum(amount), length(group_concat(reference)) FROM orders GROUP BY customer ORDER BY 2 DESC LIMIT 3;
SELECT sum(place) FROM (SELECT rank() OVER (PARTITION BY customer ORDER BY note) AS place FROM orders);
