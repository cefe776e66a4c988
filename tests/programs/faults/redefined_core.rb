# Redefines Ruby's core methods to complain once the program's last exit handler has run.
require "gc_tracer"

Heapreel.start("inner", force: true, holders: true)
Heapreel.after_gc { nil }.cancel
KEPT = [proc { KEPT }].freeze
Thread.current[:key] = KEPT
owners = [Kernel, Module, Class, Array, Hash, String, Symbol, Struct, Enumerable, Method, UnboundMethod, Proc, Binding,
          Thread, IO, *[GC, ObjectSpace, Thread, Ractor, Process, File, IO, ENV].map(&:singleton_class)]
# Ruby itself calls these as it exits, or warns when they are redefined.
spared = %i[object_id __id__ syswrite flush initialize]
source = owners.each_with_index.flat_map do |owner, index|
  (owner.instance_methods(false) - spared).map do |name|
    "owners[#{index}].prepend(Module.new { def #{name}(...); STDOUT.syswrite('#{name} ') if $armed; super; end })"
  end
end
$VERBOSE = $armed = nil # rubocop:disable Style/GlobalVars
eval(source.join("\n")) # rubocop:disable Security/Eval
$stdout.syswrite("ok\n")
$armed = true # rubocop:disable Style/GlobalVars
