<?php
// A dynamic page. As by PHP's default, it connects anew to its cache and to its database.
$cache = new Redis();
$cache->connect("redis", 8080);
$visits = $cache->incr("visits");
$database = pg_connect("host=postgres port=8080 user=bench dbname=postgres");
$query = 'select aid, abalance from pgbench_accounts where aid > $1 order by aid limit 20';
$rows = pg_fetch_all(pg_query_params($database, $query, [$visits % 1000]));
echo "<h1>Visit $visits, from {$_SERVER['HTTP_X_FORWARDED_FOR']}</h1>\n";
foreach ($rows as $row) {
    echo "<p>Account {$row['aid']} has {$row['abalance']}.</p>\n";
}
