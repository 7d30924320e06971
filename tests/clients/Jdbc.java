import java.math.BigDecimal;
import java.sql.*;
import java.time.*;
import java.util.*;

/** Takes a URL and the schema that holds the table trips and the view dear. */
public class Jdbc {
    public static void main(String[] arguments) throws Exception {
        try (Connection db = DriverManager.getConnection(arguments[0])) {
            browse(db, arguments[1]);
            values(db);
            transactions(db);
        }
        System.out.println("passed");
    }

    static void browse(Connection db, String schema) throws SQLException {
        DatabaseMetaData meta = db.getMetaData();
        check(schema, db.getSchema());
        check("[local]", read(meta.getCatalogs(), "TABLE_CAT"));
        check("[" + schema + "]", read(meta.getSchemas(null, schema), "TABLE_SCHEM"));
        check("[trips TABLE one row a trip, dear VIEW null]",
                read(meta.getTables(null, schema, "%", new String[] {"TABLE", "VIEW"}), "TABLE_NAME", "TABLE_TYPE", "REMARKS"));
        check("[id int8 19 NO the key, zone text 2147483647 YES null, fare numeric 8 YES null, day date 13 YES null]",
                read(meta.getColumns(null, schema, "trips", "%"), "COLUMN_NAME", "TYPE_NAME", "COLUMN_SIZE", "IS_NULLABLE", "REMARKS"));
        check("[]", read(meta.getPrimaryKeys(null, schema, "trips")));
        check("[]", read(meta.getImportedKeys(null, schema, "trips")));
        check("[]", read(meta.getIndexInfo(null, schema, "trips", false, true)));
        check("[]", read(meta.getFunctions(null, schema, "%")));
        check("[]", read(meta.getProcedures(null, schema, "%")));
        check(true, read(meta.getTypeInfo(), "TYPE_NAME").contains("timestamptz"));
        check(true, meta.getMaxTableNameLength() > 0 && meta.getSQLKeywords() != null && db.isValid(60));
        ResultSetMetaData columns = db.createStatement().executeQuery("SELECT fare FROM trips").getMetaData();
        check("numeric 8 2", columns.getColumnTypeName(1) + " " + columns.getPrecision(1) + " " + columns.getScale(1));
    }

    static void values(Connection db) throws SQLException {
        db.createStatement().execute("CREATE TABLE t (n INT, d DECIMAL(9, 3), day DATE, clock TIMESTAMP_NTZ, "
                + "instant TIMESTAMPTZ, id UUID, bytes BINARY, words ARRAY<STRING>)");
        UUID id = UUID.randomUUID();
        Timestamp time = Timestamp.valueOf("2026-03-01 02:03:04.000005");
        PreparedStatement insert = db.prepareStatement("INSERT INTO t VALUES (?, ?, ?, ?, ?, ?, ?, ?)");
        PreparedStatement select = db.prepareStatement("SELECT * FROM t WHERE n = ?");
        // From the fifth run on, the driver names its statements and takes values in binary.
        for (int n = 0; n < 7; n++) {
            insert.setInt(1, n);
            insert.setBigDecimal(2, new BigDecimal("-12.345"));
            insert.setDate(3, java.sql.Date.valueOf("2026-03-01"));
            insert.setTimestamp(4, time);
            insert.setTimestamp(5, time);
            insert.setObject(6, id);
            insert.setBytes(7, new byte[] {0, -1});
            insert.setArray(8, db.createArrayOf("text", new String[] {"a,b", null}));
            check(1, insert.executeUpdate());
            select.setInt(1, n);
            ResultSet row = select.executeQuery();
            row.next();
            check(List.of(n, new BigDecimal("-12.345"), LocalDate.of(2026, 3, 1), time, time, id),
                    List.of(row.getInt(1), row.getBigDecimal(2), row.getObject(3, LocalDate.class), row.getTimestamp(4),
                            row.getTimestamp(5), row.getObject(6)));
            check("[0, -1] [a,b, null]",
                    Arrays.toString(row.getBytes(7)) + " " + Arrays.toString((Object[]) row.getArray(8).getArray()));
        }
    }

    static void transactions(Connection db) throws SQLException {
        db.setAutoCommit(false);
        db.setTransactionIsolation(Connection.TRANSACTION_SERIALIZABLE);
        PreparedStatement insert = db.prepareStatement("INSERT INTO trips (id, zone) VALUES (?, ?)");
        for (int id = 4; id < 7; id++) {
            insert.setLong(1, id);
            insert.setString(2, "batch");
            insert.addBatch();
        }
        check("[1, 1, 1]", Arrays.toString(insert.executeBatch()));
        db.commit();
        Statement statement = db.createStatement();
        check(6, statement.executeUpdate("DELETE FROM trips"));
        db.rollback();
        statement.setFetchSize(2);
        check("[1, 2, 3, 4, 5, 6]", read(statement.executeQuery("SELECT id FROM trips ORDER BY id"), "id"));
        statement.setQueryTimeout(1);
        try {
            statement.execute("SELECT max(value % 7) FROM generate_series(1, 1000000000000)");
            throw new AssertionError("the query ended");
        } catch (SQLException error) {
            check("57014", error.getSQLState());
        }
    }

    static String read(ResultSet rows, String... columns) throws SQLException {
        List<String> lines = new ArrayList<>();
        while (rows.next()) {
            StringJoiner line = new StringJoiner(" ");
            for (String column : columns) {
                line.add(rows.getString(column));
            }
            lines.add(line.toString());
        }
        return lines.toString();
    }

    static void check(Object expected, Object found) {
        if (!expected.equals(found)) {
            throw new AssertionError("expected " + expected + ", found " + found);
        }
    }
}
