//! The generated tables, as zstd Parquet files.

use std::fs::File;
use std::path::{Path, PathBuf};

use benches::Result;
use iceberg_datafusion::arrow::record_batch::RecordBatchReader;
use iceberg_datafusion::datafusion::parquet::arrow::ArrowWriter;
use iceberg_datafusion::datafusion::parquet::basic::Compression;
use iceberg_datafusion::datafusion::parquet::file::properties::WriterProperties;
use tpchgen::generators::{
    CustomerGenerator, LineItemGenerator, NationGenerator, OrderGenerator, PartGenerator,
    PartSuppGenerator, RegionGenerator, SupplierGenerator,
};
use tpchgen_arrow::{
    CustomerArrow, LineItemArrow, NationArrow, OrderArrow, PartArrow, PartSuppArrow, RegionArrow,
    SupplierArrow,
};

type Generator = fn(f64) -> Box<dyn RecordBatchReader>;

const TABLES: [(&str, Generator); 8] = [
    ("region", |scale| Box::new(RegionArrow::new(RegionGenerator::new(scale, 1, 1)))),
    ("nation", |scale| Box::new(NationArrow::new(NationGenerator::new(scale, 1, 1)))),
    ("supplier", |scale| Box::new(SupplierArrow::new(SupplierGenerator::new(scale, 1, 1)))),
    ("customer", |scale| Box::new(CustomerArrow::new(CustomerGenerator::new(scale, 1, 1)))),
    ("part", |scale| Box::new(PartArrow::new(PartGenerator::new(scale, 1, 1)))),
    ("partsupp", |scale| Box::new(PartSuppArrow::new(PartSuppGenerator::new(scale, 1, 1)))),
    ("orders", |scale| Box::new(OrderArrow::new(OrderGenerator::new(scale, 1, 1)))),
    ("lineitem", |scale| Box::new(LineItemArrow::new(LineItemGenerator::new(scale, 1, 1)))),
];

/// Each table's name and its file in `folder`.
pub(crate) fn files(folder: &Path) -> impl Iterator<Item = (&'static str, PathBuf)> {
    TABLES.iter().map(move |(name, _)| (*name, folder.join(format!("{name}.parquet"))))
}

/// Writes the files that `folder` does not hold yet.
pub(crate) fn generate(folder: &Path, scale: f64) -> Result<()> {
    std::fs::create_dir_all(folder)?;
    let missing = files(folder).zip(TABLES).filter(|((_, path), _)| !path.exists());
    std::thread::scope(|threads| {
        let writers: Vec<_> = missing
            .map(|((_, path), (_, generator))| {
                threads.spawn(move || write(generator(scale), &path))
            })
            .collect();
        writers
            .into_iter()
            .try_for_each(|writer| writer.join().map_err(|_| "the generator panicked")?)
    })
}

fn write(batches: Box<dyn RecordBatchReader>, path: &Path) -> Result<()> {
    // An interrupted run must not leave a file that the next one takes for whole.
    let unfinished = path.with_extension("unfinished");
    let properties =
        WriterProperties::builder().set_compression(Compression::ZSTD(Default::default())).build();
    let mut writer =
        ArrowWriter::try_new(File::create(&unfinished)?, batches.schema(), Some(properties))?;
    for batch in batches {
        writer.write(&batch?)?;
    }
    writer.close()?;
    Ok(std::fs::rename(unfinished, path)?)
}
