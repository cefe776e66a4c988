# frozen_string_literal: true

# A process has one recorder: a gem that is loaded under `heapreel record` uses the injected one.
return if defined?(Heapreel::Recorder)

require_relative "native"
require_relative "core"
require_relative "holders"
require_relative "ractors"

module Heapreel
  # What heapreel raises when it cannot do what was asked.
  class Error < StandardError; end

  # The Ruby side of the native recorder. It is private to heapreel.
  module Recorder
    # Who can have a session, each one at a time.
    SLOTS = { command: 0, library: 1, gc_tracer: 2 }.freeze

    COLLECT = Core.take(GC.method(:start))
    IS_A = Core.take(Kernel.instance_method(:is_a?))
    DEFINE_FINALIZER = Core.take(ObjectSpace.method(:define_finalizer))

    # By the time of `heapreel attach`, a server may have put its arguments into its name.
    program = __FILE__.start_with?("<heapreel>") ? Process.argv0 || "ruby" : $PROGRAM_NAME
    @failure = Native.set_up(RUBY_VERSION, File.basename(program.b.sub(/\A-e?\z/, "ruby")),
                             File.join(File.dirname(__dir__), ""), GC.stat.keys, GC.latest_gc_info.keys)

    class << self
      # The id of the session of `heapreel record`, or nil.
      attr_reader :injected

      # Defining a finalizer asks this, so it must stay Ruby's own.
      alias respond_to? respond_to?

      # Starts what `heapreel record` asks for in the environment.
      def inject(env)
        # A recorder that has given up has said so.
        return if @injected || Native.given_up?

        check!
        @injected = Native.new_session_id
        Native.open_session(@injected, SLOTS[:command], env["HEAPREEL_DIR"], Native.environment_settings)
      end

      # Raises unless this process can be recorded.
      def check!
        reason = @failure || Native.obstacle
        raise Error, reason if reason
      end

      # This module is a finalizer, which runs later than any exit handler: also than those that were
      # registered before ours, as with `ruby -rminitest/autorun`.
      def call(_object_id) = Native.shut_down

      private

      def finish_at_exit
        @newest = Object.new
        DEFINE_FINALIZER.call(Native, self)
        at_exit do
          Native.note_signal if IS_A.bind_call($!, SignalException) # rubocop:disable Style/SpecialGlobalVars
          Native.before_exit
          # Some Rubies run the newest finalizer first, and others the oldest.
          DEFINE_FINALIZER.call(@newest, self)
        rescue StandardError
          # An exception here would change the exit status. The finalizer from load time does the rest.
          nil
        end
      end
    end

    # The native recorder calls this just before a reel's `finish`, outside any hook. `holders` is 1 or 0.
    def Native.end_reel(session, holders)
      COLLECT.call
      Holders.capture(session) if holders == 1
    rescue NoMemoryError
      run_out_of_memory
    end

    # The native recorder calls this when it has spliced methods. A TracePoint with a target makes a JIT compile
    # all code anew, and has no other lasting effect.
    def Native.discard_jit_code
      jits = %i[YJIT ZJIT].select { |name| RubyVM.const_defined?(name, false) }
      return unless jits.any? { |name| RubyVM.const_get(name).enabled? }

      TracePoint.new(:call) { nil }.tap { |trace| trace.enable(target: method(:discard_jit_code)) }.disable
    end

    unless @failure
      Ractors.watch
      Holders.prepare
      finish_at_exit
    end
  end
end
