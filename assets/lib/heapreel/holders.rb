# frozen_string_literal: true

module Heapreel
  # Captures the reference graph for `record --holders`. The native recorder walks the heap; this finds
  # the names that C cannot ask for, those of the variables of blocks.
  module Holders
    WITH_RACTORS = "the reference graph is not recorded, since other Ractors are still running"

    EACH = Core.take(Array.instance_method(:each))
    PUSH = Core.take(Array.instance_method(:push))
    CLEAR = Core.take(Array.instance_method(:clear))
    BINDING = Core.take(Proc.instance_method(:binding))
    LOCAL_NAMES = Core.take(Binding.instance_method(:local_variables))
    LOCAL_GET = Core.take(Binding.instance_method(:local_variable_get))
    RACTORS = Core.take(Ractor.method(:count))

    class << self
      # Shows the native recorder a Ractor and a Fiber, whose structs it reads, and the core methods whose C functions
      # it calls, before the program can redefine them.
      def prepare
        fiber = Fiber.new(storage: { heapreel: true }) { nil } if Fiber.method_defined?(:storage)
        Native.prepare_graphs(Ractor.current, fiber, Native.method(:layout_proof), Thread.method(:list),
                              Thread.instance_method(:keys), LOCAL_NAMES, LOCAL_GET)
      end

      # Writes the graph into a session's reel.
      def capture(session)
        # Another Ractor would change its objects while they are read.
        return Native.say(WITH_RACTORS) unless RACTORS.call == 1

        # Three items each: the Proc, the name, and the object.
        notes = []
        closures = Native.closures or return
        EACH.bind_call(closures) { |closure| note_closure(notes, closure) }
        # Else the graph would show this list as one of their holders.
        CLEAR.bind_call(closures)
        Native.write_graph(session, notes)
      end

      private

      def note_closure(notes, closure)
        scope = BINDING.bind_call(closure)
        EACH.bind_call(LOCAL_NAMES.bind_call(scope)) do |name|
          PUSH.bind_call(notes, closure, name, LOCAL_GET.bind_call(scope, name))
        end
      rescue ArgumentError => e
        # A Proc that was isolated for a Ractor has no binding. Any other such error is the program's own.
        raise unless e.message.start_with?("Can't create Binding")
      end
    end
  end
end
