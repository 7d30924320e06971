//! The tables of `pg_catalog`, with PostgreSQL 15's columns as far as clients read them.

use iceberg_core::columnar::schema_to_arrow;
use iceberg_datafusion::default_sql;

use super::listing::{Details, Relation, oid_of};
use super::names::reserved_words;
use super::table::{Definition, Loaded, Row, Source, row};
use crate::postgres::client::State;
use crate::postgres::types::{Kind, PgType, modifier};

pub(super) const FILLED: &[Definition] = &[
    Definition {
        name: "pg_namespace",
        oid: 2615,
        columns: "oid oid, nspname, nspowner oid 10, nspacl text[]",
        source: Source::Schemas(|_, oid, name| row!(oid: oid, nspname: name)),
    },
    Definition {
        name: "pg_class",
        oid: 1259,
        columns: "oid oid, relname, relnamespace oid, reltype oid 0, reloftype oid 0, relowner oid 10, relam oid,
            relfilenode oid 0, reltablespace oid 0, relpages int4 0, reltuples float4 -1, relallvisible int4 0,
            reltoastrelid oid 0, relhasindex bool f, relisshared bool f, relpersistence char, relkind char,
            relnatts int2, relchecks int2 0, relhasrules bool f, relhastriggers bool f, relhassubclass bool f,
            relrowsecurity bool f, relforcerowsecurity bool f, relispopulated bool t, relreplident char d,
            relispartition bool f, relrewrite oid 0, relacl text[], reloptions text[], relpartbound",
        source: Source::Relations(|_, it| {
            let (kind, method) = if it.is_view { ("v", 0) } else { ("r", 2) };
            let persistence = if it.is_temporary() { "t" } else { "p" };
            Some(row!(oid: it.oid, relname: it.name(), relnamespace: it.schema_oid, relam: method, relpersistence: persistence, relkind: kind))
        }),
    },
    Definition {
        name: "pg_attribute",
        oid: 1249,
        columns: "attrelid oid, attname, atttypid oid, attstattarget int4 -1, attlen int2, attnum int2, attndims int4,
            atttypmod int4, attbyval bool f, attalign char i, attstorage char p, attcompression char '',
            attnotnull bool, atthasdef bool, atthasmissing bool f, attidentity char '', attgenerated char '',
            attisdropped bool f, attislocal bool t, attinhcount int4 0, attcollation oid 0, attacl text[],
            attoptions text[], attfdwoptions text[]",
        source: Source::Loaded(Loaded { key: |_, it| Some(row!(attrelid: it.oid)), rows: attributes, is_incidental: false }),
    },
    Definition {
        name: "pg_attrdef",
        oid: 2604,
        columns: "oid oid 0, adrelid oid, adnum int2, adbin",
        source: Source::Loaded(Loaded { key: |_, it| Some(row!(adrelid: it.oid)), rows: defaults, is_incidental: false }),
    },
    Definition {
        name: "pg_description",
        oid: 2609,
        columns: "objoid oid, classoid oid 1259, objsubid int4, description",
        source: Source::Loaded(Loaded { key: |_, it| Some(row!(objoid: it.oid, classoid: 1259)), rows: comments, is_incidental: true }),
    },
    Definition {
        name: "pg_tables",
        oid: 0,
        columns: "schemaname, tablename, tableowner, tablespace, hasindexes bool f, hasrules bool f,
            hastriggers bool f, rowsecurity bool f",
        source: Source::Relations(|state, it| (!it.is_view).then(|| row!(schemaname: it.schema, tablename: it.name(), tableowner: state.user.name))),
    },
    Definition {
        name: "pg_views",
        oid: 0,
        columns: "schemaname, viewname, viewowner, definition, oid oid",
        source: Source::Loaded(Loaded { key: view, rows: |it| vec![row!(; definition: it.definition.as_ref())], is_incidental: false }),
    },
    Definition {
        name: "pg_type",
        oid: 1247,
        columns: "oid oid, typname, typnamespace oid 11, typowner oid 10, typlen int2, typbyval bool f, typtype char b,
            typcategory char, typispreferred bool f, typisdefined bool t, typdelim char, typrelid oid 0, typelem oid,
            typarray oid, typinput, typoutput, typreceive, typsend, typalign char i, typstorage char p,
            typnotnull bool f, typbasetype oid 0, typtypmod int4 -1, typndims int4 0, typcollation oid,
            typdefaultbin, typdefault, typacl text[]",
        source: Source::Session(|_| PgType::all().map(pg_type).collect()),
    },
    Definition {
        name: "pg_database",
        oid: 1262,
        columns: "oid oid, datname, datdba oid 10, encoding int4 6, datlocprovider char c, datistemplate bool f,
            datallowconn bool t, datconnlimit int4 -1, dattablespace oid 1663, datcollate text C, datctype text C,
            daticulocale, datacl text[]",
        source: Source::Session(|state| state.databases.iter().map(|name| row!(oid: oid_of(name), datname: name)).collect()),
    },
    Definition {
        name: "pg_roles",
        oid: 1260,
        columns: "oid oid 10, rolname, rolsuper bool f, rolinherit bool t, rolcreaterole bool f, rolcreatedb bool f,
            rolcanlogin bool t, rolreplication bool f, rolconnlimit int4 -1, rolvaliduntil, rolbypassrls bool f",
        source: Source::Session(|state| vec![row!(rolname: state.user.name)]),
    },
    Definition {
        name: "pg_user",
        oid: 0,
        columns: "usename, usesysid oid 10, usecreatedb bool f, usesuper bool f, userepl bool f, usebypassrls bool f",
        source: Source::Session(|state| vec![row!(usename: state.user.name)]),
    },
    Definition {
        name: "pg_settings",
        oid: 0,
        columns: "name, setting, unit, category, short_desc, context text user, vartype text string",
        source: Source::Session(|state| state.settings.lock().all().map(|(name, value)| row!(name: name, setting: value)).collect()),
    },
    Definition {
        name: "pg_get_keywords",
        oid: 0,
        columns: "word, catcode char R, catdesc text reserved",
        source: Source::Session(|_| reserved_words().map(|word| row!(word: word)).collect()),
    },
    Definition {
        name: "pg_am",
        oid: 2601,
        columns: "oid oid 2, amname text iceberg, amtype char t",
        source: Source::Session(|_| vec![Row::new()]),
    },
    Definition {
        name: "pg_tablespace",
        oid: 1213,
        columns: "oid oid 1663, spcname text pg_default, spcowner oid 10",
        source: Source::Session(|_| vec![Row::new()]),
    },
];

pub(super) const fn empty(name: &'static str, oid: u32, columns: &'static str) -> Definition {
    Definition { name, oid, columns, source: Source::Empty }
}

/// Identifier fields are not shown as keys, since nothing keeps them unique.
#[rustfmt::skip]
pub(super) const EMPTY: &[Definition] = &[
    empty("pg_auth_members", 1261, "roleid oid, member oid, grantor oid, admin_option bool"),
    empty("pg_collation", 3456, "oid oid, collname, collnamespace oid, collcollate, collctype"),
    empty("pg_constraint", 2606, "oid oid, conname, connamespace oid, contype char, condeferrable bool,
        condeferred bool, convalidated bool, conrelid oid, contypid oid, conindid oid, conparentid oid, confrelid oid,
        confupdtype char, confdeltype char, confmatchtype char, conislocal bool, conkey int2[], confkey int2[], conbin"),
    empty("pg_depend", 2608, "classid oid, objid oid, objsubid int4, refclassid oid, refobjid oid, refobjsubid int4,
        deptype char"),
    empty("pg_enum", 3501, "oid oid, enumtypid oid, enumsortorder float4, enumlabel"),
    empty("pg_extension", 3079, "oid oid, extname, extowner oid, extnamespace oid, extversion"),
    empty("pg_foreign_server", 1417, "oid oid, srvname, srvowner oid, srvoptions text[]"),
    empty("pg_foreign_table", 3118, "ftrelid oid, ftserver oid, ftoptions text[]"),
    empty("pg_index", 2610, "indexrelid oid, indrelid oid, indnatts int2, indnkeyatts int2, indisunique bool,
        indnullsnotdistinct bool, indisprimary bool, indisexclusion bool, indisclustered bool, indisvalid bool,
        indisreplident bool, indkey int2[], indclass oid[], indoption int2[], indexprs, indpred"),
    empty("pg_indexes", 0, "schemaname, tablename, indexname, tablespace, indexdef"),
    empty("pg_inherits", 2611, "inhrelid oid, inhparent oid, inhseqno int4, inhdetachpending bool"),
    empty("pg_language", 2612, "oid oid, lanname"),
    empty("pg_matviews", 0, "schemaname, matviewname, matviewowner, ispopulated bool, definition"),
    empty("pg_opclass", 2616, "oid oid, opcmethod oid, opcname, opcnamespace oid, opcdefault bool"),
    empty("pg_partitioned_table", 3350, "partrelid oid, partstrat char, partnatts int2, partattrs int2[]"),
    empty("pg_policy", 3256, "oid oid, polname, polrelid oid, polcmd char, polpermissive bool, polroles oid[]"),
    empty("pg_proc", 1255, "oid oid, proname, pronamespace oid, proowner oid, prolang oid, prokind char,
        proretset bool, pronargs int2, prorettype oid, proargtypes oid[], proargnames text[], prosrc"),
    empty("pg_publication", 6104, "oid oid, pubname, puballtables bool"),
    empty("pg_publication_namespace", 6237, "oid oid, pnpubid oid, pnnspid oid"),
    empty("pg_publication_rel", 6106, "oid oid, prpubid oid, prrelid oid, prqual, prattrs int2[]"),
    empty("pg_range", 3541, "rngtypid oid, rngsubtype oid, rngmultitypid oid"),
    empty("pg_rewrite", 2618, "oid oid, rulename, ev_class oid, ev_type char, ev_enabled char"),
    empty("pg_sequence", 2224, "seqrelid oid, seqtypid oid, seqstart int8, seqincrement int8, seqmax int8,
        seqmin int8, seqcache int8, seqcycle bool"),
    empty("pg_shdescription", 2396, "objoid oid, classoid oid, description"),
    empty("pg_stat_user_tables", 0, "relid oid, schemaname, relname, n_live_tup int8"),
    empty("pg_statistic_ext", 3381, "oid oid, stxrelid oid, stxname, stxnamespace oid, stxkeys int2[]"),
    empty("pg_trigger", 2620, "oid oid, tgrelid oid, tgname, tgfoid oid, tgenabled char, tgisinternal bool"),
];

fn view(state: &State, it: &Relation) -> Option<Row> {
    it.is_view.then(|| row!(schemaname: it.schema, viewname: it.name(), viewowner: state.user.name, oid: it.oid))
}

/// A column of a table, as PostgreSQL sees it.
pub(super) struct Attribute<'a> {
    pub(super) number: usize,
    pub(super) field: &'a iceberg_core::spec::Field,
    pub(super) ty: PgType,
    pub(super) modifier: i32,
}

impl Details {
    pub(super) fn attributes(&self) -> Vec<Attribute<'_>> {
        let arrow = schema_to_arrow(&self.schema);
        let fields = self.schema.fields().iter().zip(arrow.fields()).zip(1..);
        fields
            .map(|((field, arrow), number)| Attribute {
                number,
                field,
                ty: PgType::of(arrow, false),
                modifier: modifier(arrow),
            })
            .collect()
    }
}

fn attributes(details: &Details) -> Vec<Row> {
    let row = |Attribute { number, field, ty, modifier }| {
        row!(
            attname: field.name(), atttypid: ty.oid(), attlen: ty.bytes(), attnum: number,
            attndims: u8::from(ty.is_array), atttypmod: modifier, attnotnull: field.is_required(),
            atthasdef: default_sql(field).is_some()
        )
    };
    details.attributes().into_iter().map(row).collect()
}

fn defaults(details: &Details) -> Vec<Row> {
    let fields = details.schema.fields().iter().zip(1..);
    fields
        .filter_map(|(field, number)| Some(row!(adnum: number, adbin: default_sql(field)?)))
        .collect()
}

/// The table's own comment has the number 0.
fn comments(details: &Details) -> Vec<Row> {
    let comments = [details.comment.as_deref()]
        .into_iter()
        .chain(details.schema.fields().iter().map(|field| field.doc()));
    comments
        .zip(0..)
        .filter_map(|(comment, number)| Some(row!(objsubid: number, description: comment?)))
        .collect()
}

fn pg_type(ty: PgType) -> Row {
    let scalar = ty.scalar;
    let (name, category, element, array, routines) = match ty.is_array {
        true => (format!("_{}", scalar.name), 'A', scalar.oid, 0, "array_"),
        false => (scalar.name.to_owned(), scalar.category, 0, scalar.array_oid, scalar.routines),
    };
    row!(
        oid: ty.oid(), typname: name, typlen: ty.bytes(), typcategory: category, typdelim: ',', typelem: element,
        typarray: array, typinput: format!("{routines}in"), typoutput: format!("{routines}out"),
        typreceive: format!("{routines}recv"), typsend: format!("{routines}send"),
        typcollation: if scalar.kind == Kind::Text { 100 } else { 0 }
    )
}
