# frozen_string_literal: true

# Waits in one way after another, each until the file of its name appears, and prints how each wait has ended.
# A wait that is cut short ends before its file is there.
$stdout.sync = true
RELEASE = 'until [ -e "$0" ]; do sleep 0.02; done'

# Calls the block on another thread once the file is there. Until then that thread is asleep too.
def on_release(name)
  Thread.new do
    IO.popen(["sh", "-c", RELEASE, name], &:read)
    yield
  end
end

def wait(name)
  puts "waiting in #{name}"
  yield name
  puts "=> #{File.exist?(name)}"
end

main = Thread.current
reader, writer = IO.pipe
wait("sleep") { |name| on_release(name) { main.wakeup } && sleep(1000) }
wait("forever") { |name| on_release(name) { main.wakeup } && sleep }
wait("select") { |name| on_release(name) { writer << "x" } && IO.select([reader], [], [], 1000) && reader.read(1) }
wait("read") { |name| IO.popen(["sh", "-c", RELEASE, name], &:read) }
wait("child") { |name| system("sh", "-c", RELEASE, name) }
wait("join") { |name| on_release(name) { nil }.join }
wait("queue") { |name| Queue.new.tap { |queue| on_release(name) { queue << 1 } }.pop }
wait("condition") do |name|
  lock = Mutex.new
  condition = ConditionVariable.new
  on_release(name) { lock.synchronize { condition.signal } }
  lock.synchronize { condition.wait(lock) }
end
exit 3
