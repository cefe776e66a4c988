# Keeps half-built, closed and suspended objects of every sort alive until the exit.
require "tempfile"
$VERBOSE = nil
%w[continuation date digest/sha2 json monitor objspace openssl pathname psych ripper socket stringio strscan
   zlib].each { |name| require name }

KEPT = [] # rubocop:disable Style/MutableConstant
PARKED = Queue.new
WARNS = "{ a: 1, a: 2 }; /[aa]/; case rand when 1, 1 then 2 end".freeze

def park
  PARKED << true
  sleep
end

# Runs the block in a thread until it calls `park`.
def suspend(&)
  KEPT << Thread.new(&).tap { |thread| thread.abort_on_exception = true }
  PARKED.pop
end

def parking(parent, name) = Class.new(parent) { define_method(name) { |*| park } }

def with_file(source)
  Tempfile.create(["source", ".rb"]) do |file|
    File.write(file.path, source)
    yield file.path
  end
end

def closure(*, key: 1, **, &) = proc { key }

# Never initialized.
ObjectSpace.each_object(Class).reject(&:singleton_class?).each do |type|
  KEPT << Class.instance_method(:allocate).bind_call(type)
rescue StandardError, NotImplementedError
  next
end
KEPT << Class.allocate.tap { |type| type.const_set(:NAME, +"name") }

# Inside a constructor or a hook.
[Object, String, Array, Hash, Module, Time, Regexp, Struct.new(:member), Range, Thread, Fiber, File].each do |type|
  suspend { parking(type, :initialize).new }
end
[Object, String, Array, Hash, Time, Struct.new(:member)].each do |type|
  suspend { parking(type, :initialize_copy).new.dup }
end
suspend { Class.new(Class.new { define_singleton_method(:inherited) { |_| park } }) }
Pair = Struct.new(:left, :right)
suspend { Marshal.load(Marshal.dump([Pair.new(1, { key: :last })]), ->(item) { item == :last ? park : item }) }

# Loading, parsing and compiling.
with_file("park") { |path| suspend { load path } }
with_file("park") { |path| suspend { require path } }
with_file("park") { |path| suspend { Object.autoload(:Pending, path) || Pending } }
suspend { parking(Ripper, :on_int).new("[:a, 'b', 1]").parse }
binary = RubyVM::InstructionSequence.compile("/[bb]/").to_binary
Warning.define_singleton_method(:warn) { |*| park unless Thread.current == Thread.main }
$VERBOSE = true
with_file(WARNS) { |path| suspend { load path } }
suspend { RubyVM::InstructionSequence.compile("case rand when 1, 1 then 2 end") }
suspend { RubyVM::AbstractSyntaxTree.parse(WARNS) }
suspend { RubyVM::InstructionSequence.load_from_binary(binary) }
$VERBOSE = nil

# The VM's own temporary objects.
suspend { Array.new(2000, 0).permutation(2) { park } }
suspend { [2, 1].sort_by { park } }
suspend { [1].lazy.map { park }.first }
suspend do
  catch { |tag| throw tag }
  raise "unwinding"
ensure
  park
end

# Not started, paused or ended.
KEPT.push(Fiber.new { 1 }, Fiber.new { 1 }.tap(&:resume), Fiber.new { Fiber.yield }.tap(&:resume))
KEPT.push(Thread.new { 1 }.join, Thread.new { Fiber.new { Fiber.yield }.tap(&:resume) }.value)
KEPT.push(callcc(&:itself), Thread.new { callcc(&:itself) }.value)

# Closed.
KEPT.concat([File.new(__FILE__), Dir.new(__dir__), StringIO.new, Zlib::Deflate.new, Zlib::Inflate.new,
             Zlib::GzipWriter.new(StringIO.new), *IO.pipe].each(&:close))

# Refinements, and Procs without ordinary variables.
KEPT << Module.new { refine(String) { def size = 0 } }
KEPT.push(closure { 1 }, proc { _1 }, method(:park).to_proc, :size.to_proc, proc { |a, b| a + b }.curry)
KEPT << nil.instance_eval { Ractor.make_shareable(proc { 1 }) }
puts :ok
