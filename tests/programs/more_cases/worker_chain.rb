# A worker that fails is replaced. Its thread's value is the next worker, so the first one holds a chain of them all.
# After sidekiq/sidekiq#7006.
require_relative "../cases/serve"
class Processor
  attr_reader :thread

  def start(number)
    @thread = Thread.new do # the cause
      @job = "job #{number} ".ljust(12_000, "a") # the cause
      25.times { |i| serve(i) }
      Processor.new # the cause
    end
  end
end
class Manager
  def initialize = @first_worker = Processor.new

  def run(failures)
    worker = @first_worker
    failures.times { |n| worker = worker.start(n).value }
  end
end
MANAGER = Manager.new
MANAGER.run(2000)
