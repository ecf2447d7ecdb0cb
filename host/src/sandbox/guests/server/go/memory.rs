//! Reserves memory for the adapter's stack and state, between a Go module's static data and its heap.
//!
//! The adapter would otherwise grow the memory, and Go uses every page above `runtime.firstmoduledata.end` as its
//! heap, whoever added the page. So a start function raises that field.

use anyhow::{Context, Result, ensure};
use wasm_encoder::{BlockType, Function, MemArg, MemArgTarget};
use wasmparser::{DataKind, Operator, Parser, Payload};

/// The adapter allocates with this export if there is one.
pub const ALLOCATOR_EXPORT_NAME: &str = "cabi_realloc";

const PAGE_SIZE: u32 = 1 << 16;
/// The adapter takes two pages. Go's linker adds 1 MiB to the initial memory, above the static data.
const RESERVED_SIZE: u32 = 4 * PAGE_SIZE;
const MAX_STATIC_DATA_SIZE: usize = 1 << 30;

/// The first field of `runtime.moduledata` points to these bytes, since Go 1.20.
const PC_HEADER_MAGIC: [u8; 6] = [0xf1, 0xff, 0xff, 0xff, 0, 0];
/// The indices of its 64-bit fields from `noptrdata` to `end`, which hold ascending addresses.
const FIRST_SECTION_FIELD: usize = 24;
const END_FIELD: usize = 34;

pub struct AdapterMemory {
    end_field_address: u32,
    start_address: u32,
}

impl AdapterMemory {
    /// Returns `None` if the module has its own allocator for the adapter.
    pub fn locate(module: &[u8]) -> Result<Option<Self>> {
        let mut static_data = Vec::new();
        for payload in Parser::new(0).parse_all(module) {
            match payload? {
                Payload::ExportSection(exports)
                    if exports.clone().into_iter().flatten().any(|it| it.name == ALLOCATOR_EXPORT_NAME) =>
                {
                    return Ok(None);
                }
                Payload::DataSection(segments) => {
                    for segment in segments {
                        write_segment(&mut static_data, &segment?)?;
                    }
                }
                _ => {}
            }
        }
        Self::find_in_static_data(&static_data)
            .context("its Go runtime has a layout that toolpen does not know")
            .map(Some)
    }

    fn find_in_static_data(bytes: &[u8]) -> Option<Self> {
        let words: Vec<_> = bytes.as_chunks().0.iter().map(|word| u64::from_le_bytes(*word)).collect();
        let points_to_header = |address: u64| {
            usize::try_from(address)
                .ok()
                .and_then(|address| bytes.get(address..))
                .is_some_and(|it| it.starts_with(&PC_HEADER_MAGIC))
        };
        let is_module_data = |fields: &[u64]| {
            points_to_header(fields[0]) && fields[FIRST_SECTION_FIELD] > 0 && fields[FIRST_SECTION_FIELD..].is_sorted()
        };
        let end_index = words.windows(END_FIELD + 1).position(is_module_data)? + END_FIELD;
        let end = u32::try_from(words[end_index]).ok().filter(|end| *end as usize <= MAX_STATIC_DATA_SIZE)?;
        Some(Self {
            end_field_address: (end_index * size_of::<u64>()) as u32,
            start_address: end.next_multiple_of(PAGE_SIZE),
        })
    }

    /// Returns one page for each call, and traps for more. The global `used_size` counts the bytes so far.
    pub fn build_allocator(&self, used_size: u32) -> Function {
        let mut function = Function::new([]);
        let mut code = function.instructions();
        code.local_get(3).i32_const(PAGE_SIZE as i32).i32_gt_u();
        code.global_get(used_size).i32_const(RESERVED_SIZE as i32).i32_ge_u();
        code.i32_or().if_(BlockType::Empty).unreachable().end();
        code.global_get(used_size).i32_const(self.start_address as i32).i32_add();
        code.global_get(used_size).i32_const(PAGE_SIZE as i32).i32_add().global_set(used_size).end();
        function
    }

    pub fn build_start_function(&self) -> Function {
        let mut function = Function::new([]);
        let mut code = function.instructions();
        code.i32_const(self.end_field_address as i32).i32_const((self.start_address + RESERVED_SIZE) as i32);
        code.i32_store(MemArg { offset: 0, align: 2, target: MemArgTarget::Memory(0), ordering: None }).end();
        function
    }
}

fn write_segment(static_data: &mut Vec<u8>, segment: &wasmparser::Data<'_>) -> Result<()> {
    if let DataKind::Active { offset_expr, .. } = &segment.kind
        && let Operator::I32Const { value } = offset_expr.get_operators_reader().read()?
    {
        let start = value.cast_unsigned() as usize;
        let end = start.saturating_add(segment.data.len());
        ensure!(end <= MAX_STATIC_DATA_SIZE, "its static data is over {} GiB", MAX_STATIC_DATA_SIZE >> 30);
        static_data.resize(static_data.len().max(end), 0);
        static_data[start..end].copy_from_slice(segment.data);
    }
    Ok(())
}
