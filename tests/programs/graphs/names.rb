# Holds an object of a class of its own in each way that has a name, and prints how many objects a cycle marks.
%w[InConstant InGlobal InAlias InVariable InLocal InThreadLocal InThreadVariable InStorage InPausedFiber InFinalizer
   InLoadPath InFeatures InOutput].each do |name|
  Object.const_set(name, Class.new(String) { %i[call write].each { |method| define_method(method) { |*| nil } } })
end

KEPT = [InConstant.new].freeze
# rubocop:disable Style/GlobalVars
$kept = InGlobal.new
alias $-z $aliased
$aliased = InAlias.new
# rubocop:enable Style/GlobalVars
HOLDER = Object.new.tap { |holder| holder.instance_variable_set(:@kept, InVariable.new) }
top = InLocal.new
ready = Queue.new
Thread.new do
  Thread.current[:audit] = [InThreadLocal.new]
  Thread.current.thread_variable_set(:pool, [InThreadVariable.new])
  Fiber[:store] = [InStorage.new] if Fiber.respond_to?(:[]=)
  ready << true
  sleep
end
ready.pop
if Fiber.respond_to?(:[]=)
  PAUSED = Fiber.new do
    Fiber[:request] = [InPausedFiber.new]
    Fiber.yield
  end
  PAUSED.resume
end
Thread.new { ObjectSpace.define_finalizer(HOLDER, InFinalizer.new) }.join
Thread.new do
  $LOAD_PATH << InLoadPath.new("/nowhere")
  $LOADED_FEATURES << InFeatures.new("/nowhere.rb")
end.join

output = $stdout
$stdout = InOutput.new

GC.start
output.syswrite(GC.stat(:heap_marked_slots))
top.size
Process.kill(:KILL, Process.pid) if ARGV[0] == "kill"
