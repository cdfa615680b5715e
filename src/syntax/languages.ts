export interface Language {
  name: string;
  grammar: string;
  extensions: readonly string[];
  /** Captures each `@definition`, and its `@body` where that is not the field of that name. */
  query: string;
  /** Whether the grammar is exact enough to tell the model that its code is wrong. */
  checked: boolean;
}

const anyOf = (types: string): string => `[${types.replace(/\w+/g, "($&)")}] @definition\n`;

const FUNCTION = "[(arrow_function body: (_) @body) (function_expression body: (_) @body)]";

const SCRIPT = `${anyOf("function_declaration generator_function_declaration class_declaration method_definition")}
(program [(lexical_declaration) (variable_declaration)] @definition (#not-match? @definition "= require[(]"))
(export_statement declaration: [(lexical_declaration) (variable_declaration)] @definition)
(export_statement value: ${FUNCTION} @definition)
(export_statement value: (class) @definition)
(lexical_declaration (variable_declarator value: ${FUNCTION})) @definition
(variable_declaration (variable_declarator value: ${FUNCTION})) @definition
(assignment_expression left: (member_expression) right: ${FUNCTION}) @definition
(pair value: (function_expression body: (_) @body)) @definition
`;

const JAVASCRIPT = `${SCRIPT}(field_definition value: ${FUNCTION}) @definition`;

const TYPESCRIPT = `${SCRIPT}(public_field_definition value: ${FUNCTION}) @definition
${anyOf(`abstract_class_declaration interface_declaration type_alias_declaration enum_declaration internal_module
  module function_signature method_signature abstract_method_signature`)}`;

const PYTHON = `${anyOf("function_definition class_definition type_alias_statement")}
(module (expression_statement (assignment) @definition))`;

const GO = `${anyOf("function_declaration method_declaration type_spec type_alias method_elem")}
(source_file [(const_declaration) (var_declaration)] @definition)`;

const RUST =
  anyOf(`function_item function_signature_item struct_item enum_item union_item trait_item impl_item
  mod_item type_item const_item static_item macro_definition`);

const JAVA =
  anyOf(`class_declaration interface_declaration enum_declaration record_declaration method_declaration
  annotation_type_declaration constructor_declaration compact_constructor_declaration`);

const CPP = `${anyOf("function_definition namespace_definition type_definition alias_declaration preproc_function_def")}
[(class_specifier body: (_)) (struct_specifier body: (_)) (union_specifier body: (_)) (enum_specifier body: (_))] @definition
[(declaration declarator: (function_declarator)) (field_declaration declarator: (function_declarator))] @definition`;

const CSHARP =
  anyOf(`namespace_declaration class_declaration struct_declaration interface_declaration enum_declaration
  record_declaration delegate_declaration method_declaration constructor_declaration property_declaration`);

const RUBY = anyOf("module class singleton_class method singleton_method");

const PHP =
  anyOf(`namespace_definition class_declaration interface_declaration trait_declaration enum_declaration
  function_definition method_declaration`);

function language(
  name: string,
  grammar: string,
  extensions: string,
  query: string,
  checked = true,
): Language {
  return { name, grammar, extensions: extensions.split(" "), query, checked };
}

export const LANGUAGES: readonly Language[] = [
  language("TypeScript", "typescript", "ts mts cts", TYPESCRIPT),
  language("TSX", "tsx", "tsx", TYPESCRIPT),
  language("JavaScript", "javascript", "js mjs cjs jsx", JAVASCRIPT),
  language("Python", "python", "py pyi pyw", PYTHON),
  language("Go", "go", "go", GO),
  language("Rust", "rust", "rs", RUST),
  language("Java", "java", "java", JAVA),
  language("C, C++", "cpp", "c h cc cpp cxx hh hpp", CPP, false),
  language("C#", "c-sharp", "cs", CSHARP, false),
  language("Ruby", "ruby", "rb rake", RUBY, false),
  language("PHP", "php", "php", PHP, false),
  language("shell", "bash", "sh bash", anyOf("function_definition"), false),
];

export function languageOf(path: string): Language | undefined {
  const extension = /\.(\w+)$/.exec(path)?.[1]?.toLowerCase() ?? "";
  return LANGUAGES.find(({ extensions }) => extensions.includes(extension));
}
