import java.lang.reflect.Constructor;
import java.util.EnumSet;
import java.util.Set;
import org.jruby.Ruby;
import org.jruby.RubyModule;
import org.jruby.exceptions.RaiseException;
import org.jruby.internal.runtime.methods.DynamicMethod;
import org.jruby.runtime.EventHook;
import org.jruby.runtime.RubyEvent;
import org.jruby.runtime.ThreadContext;
import org.jruby.runtime.builtin.IRubyObject;

/**
 * The `raise` probe. JRuby has an event only for the first time that a Ruby exception is raised, so Kernel's
 * `raise` and `fail` are watched too.
 */
final class Raises extends EventHook implements Watcher {
    private final Log log;

    Raises(Log log) {
        this.log = log;
    }

    void install(Ruby runtime) throws Exception {
        Constructor<?> watched = Internals.hidden(WatchedMethod.class);
        for (RubyModule owner : new RubyModule[] {runtime.getKernel(), runtime.getKernel().getSingletonClass()}) {
            for (String name : new String[] {"raise", "fail"}) {
                DynamicMethod method = (DynamicMethod) watched.newInstance(owner.getMethods().get(name), this);
                owner.getMethodsForWrite().put(name, method);
            }
            owner.invalidateCacheDescendants();
        }
        Events.addHook(runtime, this);
    }

    /** Else JRuby warns that there is no --debug. */
    @Override
    public boolean needsDebug() {
        return false;
    }

    @Override
    public Set<RubyEvent> eventSet() {
        return EnumSet.of(RubyEvent.RAISE);
    }

    @Override
    public boolean isInterestedInEvent(RubyEvent event) {
        return event == RubyEvent.RAISE;
    }

    @Override
    public void eventHandler(ThreadContext context, String event, String file, int line, String name,
        IRubyObject type) {
        fire(context, Internals.nameOf(context.getErrorInfo().getType()));
    }

    @Override
    public Object before(ThreadContext context, IRubyObject self) {
        return log.lane(context).raises;
    }

    @Override
    public void after(ThreadContext context, Object before, Throwable thrown) {
        if (thrown == null || log.lane(context).raises != (Long) before) return;
        if (thrown instanceof RaiseException) {
            fire(context, Internals.nameOf(((RaiseException) thrown).getException().getType()));
        } else if (!(thrown instanceof org.jruby.exceptions.Unrescuable || thrown instanceof StackOverflowError)) {
            fire(context, thrown.getClass().getName());
        }
    }

    private void fire(ThreadContext context, String name) {
        log.lane(context).raises++;
        log.hitHere(context, "raise", name);
    }
}
