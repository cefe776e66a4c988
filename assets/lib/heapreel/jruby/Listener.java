import org.jruby.runtime.RubyEvent;
import org.jruby.runtime.ThreadContext;

/** Is told of the events of a {@link Hook}. */
interface Listener {
    void hear(ThreadContext context, RubyEvent event, String file, int line, String name);

    /** Whether the program is to get a stack overflow at this event, which is then not heard. */
    default boolean overflows(ThreadContext context, RubyEvent event) {
        return false;
    }
}
