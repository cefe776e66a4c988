import java.lang.reflect.Field;
import org.jruby.Finalizable;
import org.jruby.MetaClass;
import org.jruby.Ruby;
import org.jruby.RubyInstanceConfig;
import org.jruby.RubyModule;
import org.jruby.runtime.RubyEvent;
import org.jruby.runtime.Signature;
import org.jruby.runtime.ThreadContext;
import org.jruby.runtime.builtin.IRubyObject;

/**
 * The probes of Ruby methods. JRuby has no event when an exception, a `throw` or a block's `return` ends a method. So
 * each event compares the interpreter's depth with that of the running methods, and those that are gone return then.
 */
final class RubyCalls implements Listener {
    static final class Call {
        final Call outer;
        final String name;
        final int depth;

        Call(Call outer, String name, int depth) {
            this.outer = outer;
            this.name = name;
            this.depth = depth;
        }
    }

    private final Log log;
    private final MethodPattern pattern;
    private final Field depth = Internals.field(ThreadContext.class, "backtraceIndex");
    /** JRuby holds it only weakly. */
    private Finalizable atExit;
    /** The main script, if JRuby would have compiled it. */
    private String compiled;

    RubyCalls(Log log, MethodPattern pattern) throws NoSuchFieldException {
        this.log = log;
        this.pattern = pattern;
    }

    void install(Ruby runtime) throws Exception {
        RubyInstanceConfig config = runtime.getInstanceConfig();
        compiled = config.getCompileMode().shouldPrecompileCLI() ? config.displayedFileName() : null;
        // Compiled and optimised code keeps neither the depth nor the method's class.
        config.setCompileMode(RubyInstanceConfig.CompileMode.OFF);
        config.setJitThreshold(-1);
        atExit = () -> leave(runtime.getCurrentContext(), Integer.MIN_VALUE);
        runtime.addInternalFinalizer(atExit);
        Events.listen(runtime, log, this, RubyEvent.CALL, RubyEvent.RETURN, RubyEvent.LINE, RubyEvent.C_CALL,
            RubyEvent.C_RETURN, RubyEvent.B_CALL, RubyEvent.B_RETURN);
        Events.atThreadEnd(runtime, context -> leave(context, Integer.MIN_VALUE));
    }

    @Override
    public void hear(ThreadContext context, RubyEvent event, String file, int line, String name) {
        int now = depthOf(context);
        leave(context, event == RubyEvent.CALL || event == RubyEvent.RETURN ? now : now + 1);
        if (event != RubyEvent.CALL) return;
        // Under --debug a method starts one line too far down. The context counts lines from 0.
        if (file.equals(compiled) && countsArgumentsFirst(context)) context.setLine(line - 1);
        enter(context, now, name, file, line);
    }

    @Override
    public boolean overflows(ThreadContext context, RubyEvent event) {
        boolean starts = event == RubyEvent.CALL || event == RubyEvent.B_CALL;
        return starts && log.lane(context).headroom.isLacking(depthOf(context));
    }

    /** Whether the running method, if it were compiled, would check its number of arguments before it starts. */
    private static boolean countsArgumentsFirst(ThreadContext context) {
        Signature signature = context.getCurrentStaticScope().getSignature();
        return signature != null && signature.isFixed() && !signature.hasKwargs() && signature.required() <= 3;
    }

    private int depthOf(ThreadContext context) {
        try {
            return depth.getInt(context);
        } catch (IllegalAccessException madeAccessible) {
            throw new AssertionError(madeAccessible);
        }
    }

    private void enter(ThreadContext context, int now, String method, String file, int line) {
        RubyModule owner = context.getFrameKlazz();
        if (owner == null) return;
        owner = owner.getOrigin();
        String sign = "#";
        if (owner instanceof MetaClass) {
            IRubyObject attached = ((MetaClass) owner).getAttached();
            sign = attached instanceof RubyModule ? "." : "#";
            owner = attached instanceof RubyModule ? (RubyModule) attached : attached.getType();
        }
        String title = Internals.nameOf(owner);
        if (!pattern.allows(title, sign, method)) return;
        Log.Lane lane = log.lane(context);
        lane.call = new Call(lane.call, title + sign + method, now);
        log.hit(context, "method-entry", lane.call.name, file, line, Log.FAILED);
    }

    /** Ends the methods at this depth and below it. */
    private void leave(ThreadContext context, int from) {
        Log.Lane lane = log.lane(context);
        for (; lane.call != null && lane.call.depth >= from; lane.call = lane.call.outer) {
            log.hit(context, "method-return", lane.call.name, "", 0, Log.FAILED);
        }
    }
}
