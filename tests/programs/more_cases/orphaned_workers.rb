# A pool forgets its idle workers without telling them to stop. Each sleeps for ever, with a buffer on its stack.
# After ruby-concurrency/concurrent-ruby#173.
require_relative "../cases/serve"
class Pool
  def initialize
    @workers = []
    @done = Queue.new
  end

  def post(job)
    @workers << start_worker if @workers.empty?
    @workers.first << job
    @done.pop
  end

  def prune = @workers.clear

  def start_worker
    inbox = Queue.new
    Thread.new { work(inbox) } # the cause
    inbox
  end

  def work(inbox)
    scratch = " " * 200_000 # the cause
    while (job = inbox.pop)
      50.times { |n| scratch.setbyte(n, serve(job).size % 128) }
      @done << job
    end
  end
end
POOL = Pool.new
1000.times do |i|
  POOL.post(i)
  POOL.prune if i % 5 == 4
end
