-- Fold silver's delete files into its data files, and forget its old snapshots.
CALL system.rewrite_data_files(table => 'shop.silver', options => map('rewrite-all', 'true'));
CALL system.expire_snapshots(table => 'shop.silver', older_than => now(), retain_last => 1);

-- Bronze keeps a week: the next refresh needs every snapshot since the bookmark.
CALL system.rewrite_data_files(table => 'shop.bronze');
CALL system.expire_snapshots(table => 'shop.bronze', older_than => now() - INTERVAL '7 days');

CALL system.remove_orphan_files(table => 'shop.silver');
CALL system.check_table('shop.silver');
