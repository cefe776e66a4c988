# frozen_string_literal: true

module Heapreel
  # The handle that `Heapreel.after_gc` gives.
  class Subscription
    @all = []
    @round = []

    # The native recorder calls this.
    def Native.deliver = Subscription.deliver

    class << self
      # The subscriptions that still get cycles. This and the methods below are private to heapreel.
      attr_reader :all

      # One round of deliveries, in a thread that the native recorder starts for it. It allocates
      # nothing, since under `GC.stress` each allocation is one more cycle to deliver.
      def deliver
        @deliverer = Thread.current
        while (cycle = Native.next_cycle(Cycle))
          @round.replace(@all).each { |subscription| subscription.__send__(:receive, cycle) }
        end
      ensure
        @round.clear
      end

      # Whether a block may be waited for: not by itself, and not once Ruby has ended its threads.
      def can_wait? = Thread.current != @deliverer && Thread.main.alive?

      # A handler that is added while exit handlers run, as by a test under minitest, is still run.
      def deliver_at_exit
        @deliver_at_exit ||= at_exit do
          @deliver_at_exit = nil
          Native.await_delivery(Native.settle_cycles)
        end
      end
    end

    # How many cycles the block was not called for: the VM hid them, or too many were waiting.
    attr_reader :missed

    def initialize(block)
      Recorder.check!
      @block = block
      @missed = 0
      @last = nil
      @faults = []
      Subscription.deliver_at_exit
      @before = Native.subscribe or raise Error, "the recorder has stopped"
      Subscription.all << self
    end

    # Delivers the cycles that have begun so far, and no later one. Within a block it takes effect at once.
    def cancel
      return if cancelled?
      return retire unless Subscription.can_wait?

      @last = Native.settle_cycles.to_i
      retire if Native.await_delivery(@last)
    end

    def cancelled? = !@last.nil?

    def inspect = "#<#{self.class} #{cancelled? ? "cancelled" : "active"}, missed #{missed}>"

    private

    # `cycle` is just a number if it was missed.
    def receive(cycle)
      number = cycle.is_a?(Cycle) ? cycle.number : cycle
      return if number <= @before
      return retire if @last && number > @last

      cycle.is_a?(Cycle) ? call(cycle) : @missed += 1
    end

    def retire
      @last = @before
      Native.unsubscribe if Subscription.all.delete(self)
      nil
    end

    # The code that was interrupted has nothing to do with the block's exceptions, except for `exit`.
    def call(cycle)
      @block.call(cycle)
    rescue SystemExit => e
      retire
      Thread.main.raise(e)
    rescue Exception => e # rubocop:disable Lint/RescueException
      report(e)
    end

    def report(error)
      return if @faults.include?(error.class)

      @faults << error.class
      Native.say("an after_gc block raised #{error.class} (#{error.message.b[/.*/]}) " \
                 "at #{error.backtrace&.first&.b}; it is still called, and this is said once")
    rescue StandardError
      nil # The exception's own methods have raised.
    end
  end
end
