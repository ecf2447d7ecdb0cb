//! Rewrites a module from Go's compiler so that it works with the preview 1 adapter. `memory` and `stdin` say why.

mod memory;
mod stdin;

use std::convert::Infallible;

use wasm_encoder::reencode::{self, Reencode, utils};
use wasm_encoder::{
    CodeSection, ConstExpr, ExportKind, ExportSection, FunctionSection, GlobalSection, GlobalType, ImportSection,
    Module, SectionId, StartSection, TypeSection, ValType,
};
use wasmparser::{
    CodeSectionReader, ExportSectionReader, FunctionSectionReader, GlobalSectionReader, ImportSectionReader, Parser,
    Payload, TypeRef, TypeSectionReader,
};

use self::memory::AdapterMemory;
use self::stdin::{STDIN_IMPORTS, WrappedImport};

type ReencodeResult<T> = Result<T, reencode::Error<Infallible>>;

/// Returns `None` unless Go's compiler built `module`.
pub fn adapt_go_module(module: &[u8]) -> anyhow::Result<Option<Vec<u8>>> {
    let is_build_id = |payload: Payload<'_>| matches!(payload, Payload::CustomSection(it) if it.name() == "go:buildid");
    if !Parser::new(0).parse_all(module).map_while(Result::ok).any(is_build_id) {
        return Ok(None);
    }
    let (mut rewriter, mut rewritten) =
        (GoModuleRewriter { memory: AdapterMemory::locate(module)?, ..Default::default() }, Module::new());
    rewriter.parse_core_module(&mut rewritten, Parser::new(0), module)?;
    Ok(Some(rewritten.finish()))
}

/// Appends these functions: a wrapper for each of `wrapped`, then with `memory` an allocator and a start function.
#[derive(Default)]
struct GoModuleRewriter {
    wrapped: Vec<WrappedImport>,
    memory: Option<AdapterMemory>,
    /// The counts in the original module, and so the indices of the first items that are appended.
    type_count: u32,
    function_count: u32,
    global_count: u32,
}

impl GoModuleRewriter {
    fn get_allocator_index(&self) -> u32 {
        self.function_count + self.wrapped.len() as u32
    }
}

impl Reencode for GoModuleRewriter {
    type Error = Infallible;

    fn function_index(&mut self, index: u32) -> ReencodeResult<u32> {
        let position = self.wrapped.iter().position(|import| import.function_index == index);
        Ok(position.map_or(index, |position| self.function_count + position as u32))
    }

    fn parse_type_section(&mut self, types: &mut TypeSection, section: TypeSectionReader<'_>) -> ReencodeResult<()> {
        utils::parse_type_section(self, types, section)?;
        self.type_count = types.len();
        types.ty().function([ValType::I32; 4], [ValType::I32]);
        types.ty().function([], []);
        Ok(())
    }

    fn parse_import_section(
        &mut self,
        imports: &mut ImportSection,
        section: ImportSectionReader<'_>,
    ) -> ReencodeResult<()> {
        for import in section.clone().into_imports() {
            let import = import?;
            if let TypeRef::Func(type_index) = import.ty {
                let (name, function_index) =
                    (STDIN_IMPORTS.into_iter().find(|name| *name == import.name), self.function_count);
                self.wrapped.extend(name.map(|name| WrappedImport { name, function_index, type_index }));
                self.function_count += 1;
            }
        }
        utils::parse_import_section(self, imports, section)
    }

    fn parse_function_section(
        &mut self,
        functions: &mut FunctionSection,
        section: FunctionSectionReader<'_>,
    ) -> ReencodeResult<()> {
        utils::parse_function_section(self, functions, section)?;
        self.function_count += functions.len();
        for import in &self.wrapped {
            functions.function(import.type_index);
        }
        if self.memory.is_some() {
            functions.function(self.type_count).function(self.type_count + 1);
        }
        Ok(())
    }

    fn parse_global_section(
        &mut self,
        globals: &mut GlobalSection,
        section: GlobalSectionReader<'_>,
    ) -> ReencodeResult<()> {
        utils::parse_global_section(self, globals, section)?;
        self.global_count = globals.len();
        // One for the wrappers, and one for the allocator.
        let (ty, zero) = (GlobalType { val_type: ValType::I32, mutable: true, shared: false }, ConstExpr::i32_const(0));
        globals.global(ty, &zero).global(ty, &zero);
        Ok(())
    }

    fn parse_export_section(
        &mut self,
        exports: &mut ExportSection,
        section: ExportSectionReader<'_>,
    ) -> ReencodeResult<()> {
        utils::parse_export_section(self, exports, section)?;
        if self.memory.is_some() {
            exports.export(memory::ALLOCATOR_EXPORT_NAME, ExportKind::Func, self.get_allocator_index());
        }
        Ok(())
    }

    fn intersperse_section_hook(
        &mut self,
        module: &mut Module,
        after: Option<SectionId>,
        _: Option<SectionId>,
    ) -> ReencodeResult<()> {
        if self.memory.is_some() && after == Some(SectionId::Export) {
            module.section(&StartSection { function_index: self.get_allocator_index() + 1 });
        }
        Ok(())
    }

    fn parse_code_section(&mut self, code: &mut CodeSection, section: CodeSectionReader<'_>) -> ReencodeResult<()> {
        utils::parse_code_section(self, code, section)?;
        for import in &self.wrapped {
            code.function(&import.build_wrapper(self.global_count));
        }
        if let Some(memory) = &self.memory {
            code.function(&memory.build_allocator(self.global_count + 1)).function(&memory.build_start_function());
        }
        Ok(())
    }
}
