<abi-corpus version='2.1' architecture='elf-amd-x86_64' soname='libbypass4netns.so.0'>
  <elf-function-symbols>
    <elf-symbol name='b4ns_cluster_free' version='BYPASS4NETNS_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='b4ns_cluster_get_error' version='BYPASS4NETNS_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='b4ns_cluster_new' version='BYPASS4NETNS_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='b4ns_cluster_set' version='BYPASS4NETNS_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='b4ns_cluster_start' version='BYPASS4NETNS_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='b4ns_config_fit_traps' version='BYPASS4NETNS_0.3' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='b4ns_config_get_error' version='BYPASS4NETNS_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='b4ns_config_get_port' version='BYPASS4NETNS_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='b4ns_config_get_traps' version='BYPASS4NETNS_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='b4ns_config_ignore' version='BYPASS4NETNS_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='b4ns_config_new' version='BYPASS4NETNS_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='b4ns_config_parse_ports' version='BYPASS4NETNS_0.2' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='b4ns_config_publish' version='BYPASS4NETNS_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='b4ns_config_ref' version='BYPASS4NETNS_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='b4ns_config_replace' version='BYPASS4NETNS_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='b4ns_config_set' version='BYPASS4NETNS_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='b4ns_config_set_ignore_bind' version='BYPASS4NETNS_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='b4ns_config_set_parent' version='BYPASS4NETNS_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='b4ns_config_set_policy' version='BYPASS4NETNS_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='b4ns_config_set_strict' version='BYPASS4NETNS_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='b4ns_config_set_switching' version='BYPASS4NETNS_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='b4ns_config_share_ports' version='BYPASS4NETNS_0.3' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='b4ns_config_unpublish' version='BYPASS4NETNS_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='b4ns_config_unref' version='BYPASS4NETNS_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='b4ns_config_update' version='BYPASS4NETNS_0.2' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='b4ns_connection_get_cause' version='BYPASS4NETNS_0.3' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='b4ns_connection_get_name' version='BYPASS4NETNS_0.3' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='b4ns_connection_get_outcome' version='BYPASS4NETNS_0.3' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='b4ns_connection_get_protocol' version='BYPASS4NETNS_0.3' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='b4ns_connection_get_thread' version='BYPASS4NETNS_0.3' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='b4ns_connection_is_inbound' version='BYPASS4NETNS_0.3' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='b4ns_container_add_notify_fd' version='BYPASS4NETNS_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='b4ns_container_attach' version='BYPASS4NETNS_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='b4ns_container_detach' version='BYPASS4NETNS_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='b4ns_container_get_config' version='BYPASS4NETNS_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='b4ns_container_get_counter' version='BYPASS4NETNS_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='b4ns_container_get_kept' version='BYPASS4NETNS_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='b4ns_container_get_kept_address' version='BYPASS4NETNS_0.2' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='b4ns_container_get_name' version='BYPASS4NETNS_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='b4ns_container_get_port' version='BYPASS4NETNS_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='b4ns_container_get_slow_listener' version='BYPASS4NETNS_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='b4ns_container_get_verdict' version='BYPASS4NETNS_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='b4ns_container_handle_request' version='BYPASS4NETNS_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='b4ns_container_has_process' version='BYPASS4NETNS_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='b4ns_container_is_attached' version='BYPASS4NETNS_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='b4ns_container_list_refusals' version='BYPASS4NETNS_0.3' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='b4ns_container_list_sockets' version='BYPASS4NETNS_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='b4ns_container_lookup_socket' version='BYPASS4NETNS_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='b4ns_container_ref' version='BYPASS4NETNS_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='b4ns_container_serve' version='BYPASS4NETNS_0.2' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='b4ns_container_set_name' version='BYPASS4NETNS_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='b4ns_container_set_threaded' version='BYPASS4NETNS_0.2' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='b4ns_container_unref' version='BYPASS4NETNS_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='b4ns_container_update_counters' version='BYPASS4NETNS_0.3' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='b4ns_context_dispatch' version='BYPASS4NETNS_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='b4ns_context_dispatch_pollfds' version='BYPASS4NETNS_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='b4ns_context_fill_pollfds' version='BYPASS4NETNS_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='b4ns_context_free' version='BYPASS4NETNS_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='b4ns_context_get_container' version='BYPASS4NETNS_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='b4ns_context_get_fd' version='BYPASS4NETNS_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='b4ns_context_give_fd' version='BYPASS4NETNS_0.2' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='b4ns_context_new' version='BYPASS4NETNS_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='b4ns_context_restore' version='BYPASS4NETNS_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='b4ns_context_resume' version='BYPASS4NETNS_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='b4ns_context_run' version='BYPASS4NETNS_0.2' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='b4ns_context_set_alarm' version='BYPASS4NETNS_0.2' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='b4ns_context_set_connection_handler' version='BYPASS4NETNS_0.3' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='b4ns_context_set_container_log' version='BYPASS4NETNS_0.2' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='b4ns_context_set_event_handler' version='BYPASS4NETNS_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='b4ns_context_set_log' version='BYPASS4NETNS_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='b4ns_context_set_store' version='BYPASS4NETNS_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='b4ns_event_get_container' version='BYPASS4NETNS_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='b4ns_event_get_reason' version='BYPASS4NETNS_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='b4ns_event_get_socket' version='BYPASS4NETNS_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='b4ns_event_get_type' version='BYPASS4NETNS_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='b4ns_filter_load' version='BYPASS4NETNS_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='b4ns_filter_load_with' version='BYPASS4NETNS_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='b4ns_missing_feature' version='BYPASS4NETNS_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='b4ns_options_copy' version='BYPASS4NETNS_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='b4ns_reason_describe' version='BYPASS4NETNS_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='b4ns_socket_get_bytes' version='BYPASS4NETNS_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='b4ns_socket_get_cookie' version='BYPASS4NETNS_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='b4ns_socket_get_kind' version='BYPASS4NETNS_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='b4ns_socket_get_name' version='BYPASS4NETNS_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='b4ns_socket_get_protocol' version='BYPASS4NETNS_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='b4ns_trap_get' version='BYPASS4NETNS_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='b4ns_trap_get_condition' version='BYPASS4NETNS_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='b4ns_trap_get_errno' version='BYPASS4NETNS_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='b4ns_trap_get_level' version='BYPASS4NETNS_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='b4ns_trap_get_minimum' version='BYPASS4NETNS_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='b4ns_trap_get_syscall' version='BYPASS4NETNS_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='b4ns_trap_is_in' version='BYPASS4NETNS_0.3' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='b4ns_verdict_free' version='BYPASS4NETNS_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='b4ns_verdict_get_action' version='BYPASS4NETNS_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='b4ns_verdict_get_destination' version='BYPASS4NETNS_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='b4ns_verdict_get_reason' version='BYPASS4NETNS_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='b4ns_verdict_get_target' version='BYPASS4NETNS_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='b4ns_verdict_keep' version='BYPASS4NETNS_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='b4ns_verdict_redirect' version='BYPASS4NETNS_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='b4ns_verdict_refuse' version='BYPASS4NETNS_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='b4ns_verdict_supply' version='BYPASS4NETNS_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='b4ns_version' version='BYPASS4NETNS_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
  </elf-function-symbols>
  <elf-variable-symbols>
    <elf-symbol name='enum_b4ns_action' size='4' version='CONSTANTS' is-default-version='yes' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='enum_b4ns_counter' size='4' version='CONSTANTS' is-default-version='yes' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='enum_b4ns_event_type' size='4' version='CONSTANTS' is-default-version='yes' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='enum_b4ns_log_level' size='4' version='CONSTANTS' is-default-version='yes' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='enum_b4ns_name' size='4' version='CONSTANTS' is-default-version='yes' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='enum_b4ns_outcome' size='4' version='CONSTANTS' is-default-version='yes' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='enum_b4ns_port_state' size='4' version='CONSTANTS' is-default-version='yes' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='enum_b4ns_reason' size='4' version='CONSTANTS' is-default-version='yes' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='enum_b4ns_socket_kind' size='4' version='CONSTANTS' is-default-version='yes' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='enum_b4ns_strict' size='4' version='CONSTANTS' is-default-version='yes' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='enum_b4ns_traps' size='4' version='CONSTANTS' is-default-version='yes' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='macro_B4NS_ATTACH_MANUAL' size='4' version='CONSTANTS' is-default-version='yes' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='macro_B4NS_POLLFDS_MAX' size='4' version='CONSTANTS' is-default-version='yes' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
  </elf-variable-symbols>
  <abi-instr address-size='64' path='abi.c' language='LANG_C11'>
    <type-decl name='bool' size-in-bits='8' id='c894953d'/>
    <type-decl name='char' size-in-bits='8' id='a84c031d'/>
    <array-type-def dimensions='1' type-id='a84c031d' size-in-bits='944' id='d8449f07'>
      <subrange length='118' type-id='f0981eeb' id='d3d55f9f'/>
    </array-type-def>
    <array-type-def dimensions='1' type-id='a84c031d' size-in-bits='112' id='f01a039e'>
      <subrange length='14' type-id='f0981eeb' id='48882d96'/>
    </array-type-def>
    <enum-decl name='b4ns_action' id='5ba8b538'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='B4NS_ACTION_KEEP' value='0'/>
      <enumerator name='B4NS_ACTION_SWITCH' value='1'/>
      <enumerator name='B4NS_ACTION_REFUSE' value='2'/>
      <enumerator name='B4NS_ACTION_SUPPLY' value='3'/>
    </enum-decl>
    <enum-decl name='b4ns_counter' id='2800ac2a'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='B4NS_COUNTER_CALLS' value='0'/>
      <enumerator name='B4NS_COUNTER_CONNECTS' value='1'/>
      <enumerator name='B4NS_COUNTER_LISTENERS' value='2'/>
      <enumerator name='B4NS_COUNTER_RELAYS' value='3'/>
      <enumerator name='B4NS_COUNTER_REFUSED' value='4'/>
      <enumerator name='B4NS_COUNTER_REFUSED_CLIENTS' value='5'/>
      <enumerator name='B4NS_COUNTER_ACCEPTS' value='6'/>
      <enumerator name='B4NS_COUNTER_OPEN' value='7'/>
      <enumerator name='B4NS_COUNTER_UNCOUNTED' value='8'/>
      <enumerator name='B4NS_COUNTER_SENT' value='9'/>
      <enumerator name='B4NS_COUNTER_RECEIVED' value='10'/>
      <enumerator name='B4NS_COUNTER_RELAY_SENT' value='11'/>
      <enumerator name='B4NS_COUNTER_RELAY_RECEIVED' value='12'/>
      <enumerator name='B4NS_COUNTER_LINK_SENT' value='13'/>
      <enumerator name='B4NS_COUNTER_LINK_RECEIVED' value='14'/>
    </enum-decl>
    <enum-decl name='b4ns_event_type' id='b7c71053'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='B4NS_EVENT_SWITCHED' value='0'/>
      <enumerator name='B4NS_EVENT_KEPT' value='1'/>
      <enumerator name='B4NS_EVENT_DETACHED' value='2'/>
    </enum-decl>
    <enum-decl name='b4ns_log_level' id='d2c83e45'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='B4NS_LOG_ERROR' value='0'/>
      <enumerator name='B4NS_LOG_WARNING' value='1'/>
      <enumerator name='B4NS_LOG_INFO' value='2'/>
      <enumerator name='B4NS_LOG_DEBUG' value='3'/>
    </enum-decl>
    <enum-decl name='b4ns_name' id='5305a4c1'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='B4NS_NAME_VIRTUAL_LOCAL' value='0'/>
      <enumerator name='B4NS_NAME_VIRTUAL_PEER' value='1'/>
      <enumerator name='B4NS_NAME_REAL_LOCAL' value='2'/>
      <enumerator name='B4NS_NAME_REAL_PEER' value='3'/>
    </enum-decl>
    <enum-decl name='b4ns_outcome' id='c8c82d8e'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='B4NS_OUTCOME_SWITCHED' value='0'/>
      <enumerator name='B4NS_OUTCOME_RELAYED' value='1'/>
      <enumerator name='B4NS_OUTCOME_KEPT' value='2'/>
      <enumerator name='B4NS_OUTCOME_REFUSED' value='3'/>
    </enum-decl>
    <enum-decl name='b4ns_port_state' id='2d67f9a3'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='B4NS_PORT_IDLE' value='0'/>
      <enumerator name='B4NS_PORT_SWITCHED' value='1'/>
      <enumerator name='B4NS_PORT_RELAYED' value='2'/>
      <enumerator name='B4NS_PORT_TAKEN' value='3'/>
    </enum-decl>
    <enum-decl name='b4ns_reason' id='700ce2ce'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='B4NS_REASON_NONE' value='0'/>
      <enumerator name='B4NS_REASON_LOCAL' value='1'/>
      <enumerator name='B4NS_REASON_NO_UPLINK' value='2'/>
      <enumerator name='B4NS_REASON_NO_HOST_ROUTE' value='3'/>
      <enumerator name='B4NS_REASON_IGNORED' value='4'/>
      <enumerator name='B4NS_REASON_FIREWALL' value='5'/>
      <enumerator name='B4NS_REASON_NAMESPACE' value='6'/>
      <enumerator name='B4NS_REASON_OPTION' value='7'/>
      <enumerator name='B4NS_REASON_SOURCE' value='8'/>
      <enumerator name='B4NS_REASON_SHARED' value='9'/>
      <enumerator name='B4NS_REASON_EPOLL' value='10'/>
      <enumerator name='B4NS_REASON_PORT_TAKEN' value='11'/>
      <enumerator name='B4NS_REASON_NO_ACCESS' value='12'/>
      <enumerator name='B4NS_REASON_RESOURCES' value='13'/>
      <enumerator name='B4NS_REASON_NOT_PUBLISHED' value='14'/>
      <enumerator name='B4NS_REASON_PUBLISHED_LATE' value='15'/>
      <enumerator name='B4NS_REASON_UNPROVEN' value='16'/>
      <enumerator name='B4NS_REASON_ENGINE_OPTION' value='17'/>
      <enumerator name='B4NS_REASON_ENGINE_FIREWALL' value='18'/>
      <enumerator name='B4NS_REASON_TRAFFIC_CONTROL' value='19'/>
      <enumerator name='B4NS_REASON_LANDLOCK' value='20'/>
      <enumerator name='B4NS_REASON_TUNNEL' value='21'/>
      <enumerator name='B4NS_REASON_LABEL' value='22'/>
      <enumerator name='B4NS_REASON_COSTLY' value='23'/>
    </enum-decl>
    <enum-decl name='b4ns_socket_kind' id='30ac8066'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='B4NS_SOCKET_OUTBOUND' value='0'/>
      <enumerator name='B4NS_SOCKET_LISTENER' value='1'/>
      <enumerator name='B4NS_SOCKET_ACCEPTED' value='2'/>
    </enum-decl>
    <enum-decl name='b4ns_strict' id='c3a0036b'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='B4NS_STRICT_AUTO' value='0'/>
      <enumerator name='B4NS_STRICT_ALWAYS' value='1'/>
      <enumerator name='B4NS_STRICT_NEVER' value='2'/>
    </enum-decl>
    <enum-decl name='b4ns_traps' id='09a4eef6'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='B4NS_TRAPS_BASIC' value='0'/>
      <enumerator name='B4NS_TRAPS_SENDS' value='1'/>
      <enumerator name='B4NS_TRAPS_TCP_OPTIONS' value='2'/>
      <enumerator name='B4NS_TRAPS_ACCEPTS' value='4'/>
      <enumerator name='B4NS_TRAPS_RULES' value='8'/>
      <enumerator name='B4NS_TRAPS_NO_PORTS' value='16'/>
    </enum-decl>
    <enum-decl name='of_B4NS_ATTACH_MANUAL' id='d609ae38'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='value_of_B4NS_ATTACH_MANUAL' value='1'/>
    </enum-decl>
    <enum-decl name='of_B4NS_POLLFDS_MAX' id='fc6c044d'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='value_of_B4NS_POLLFDS_MAX' value='16'/>
    </enum-decl>
    <type-decl name='int' size-in-bits='32' id='95e97e5e'/>
    <type-decl name='short int' size-in-bits='16' id='95e97e5f'/>
    <class-decl name='pollfd' size-in-bits='64' is-struct='yes' visibility='default' id='b440e872'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='fd' type-id='95e97e5e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='32'>
        <var-decl name='events' type-id='95e97e5f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='48'>
        <var-decl name='revents' type-id='95e97e5f' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='sockaddr' size-in-bits='128' is-struct='yes' visibility='default' id='5221b18a'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='sa_family' type-id='376fda66' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='16'>
        <var-decl name='sa_data' type-id='f01a039e' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='sockaddr_storage' size-in-bits='1024' is-struct='yes' visibility='default' id='06b72fe4'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='ss_family' type-id='376fda66' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='16'>
        <var-decl name='__ss_padding' type-id='d8449f07' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='960'>
        <var-decl name='__ss_align' type-id='f0981eeb' visibility='default'/>
      </data-member>
    </class-decl>
    <typedef-decl name='__pid_t' type-id='95e97e5e' id='3629bad8'/>
    <typedef-decl name='__socklen_t' type-id='f0981eec' id='83f97a0a'/>
    <typedef-decl name='__uint16_t' type-id='f0981eed' id='253c2d2a'/>
    <typedef-decl name='__uint64_t' type-id='f0981eeb' id='8910171f'/>
    <typedef-decl name='b4ns_connection_fn' type-id='fb1da89c' id='d3d87187'/>
    <typedef-decl name='b4ns_container_log_fn' type-id='8d7ae80a' id='79922e31'/>
    <typedef-decl name='b4ns_event_fn' type-id='2aa34fa5' id='95e77977'/>
    <typedef-decl name='b4ns_log_fn' type-id='a1314143' id='c3af26e9'/>
    <typedef-decl name='b4ns_option_fn' type-id='dc3e07bc' id='dbe32560'/>
    <typedef-decl name='b4ns_policy_fn' type-id='aaae7ea2' id='d4a9fa25'/>
    <typedef-decl name='b4ns_port_fn' type-id='f30b7aa7' id='2bb4d3be'/>
    <typedef-decl name='b4ns_socket_fn' type-id='21f83f84' id='51cade0c'/>
    <typedef-decl name='b4ns_store_fn' type-id='dc3e07bc' id='650597fc'/>
    <typedef-decl name='pid_t' type-id='3629bad8' id='587f89d2'/>
    <typedef-decl name='sa_family_t' type-id='f0981eed' id='376fda66'/>
    <typedef-decl name='size_t' type-id='f0981eeb' id='b59d7dce'/>
    <typedef-decl name='socklen_t' type-id='83f97a0a' id='6b2697b0'/>
    <typedef-decl name='uint16_t' type-id='253c2d2a' id='149c6638'/>
    <typedef-decl name='uint64_t' type-id='8910171f' id='9c313c2d'/>
    <type-decl name='unnamed-enum-underlying-type-32' is-anonymous='yes' size-in-bits='32' alignment-in-bits='32' id='9cac1fee'/>
    <type-decl name='unsigned int' size-in-bits='32' id='f0981eec'/>
    <type-decl name='unsigned long int' size-in-bits='64' id='f0981eeb'/>
    <type-decl name='unsigned short int' size-in-bits='16' id='f0981eed'/>
    <pointer-type-def type-id='c095cde1' id='a13a2e59'/>
    <pointer-type-def type-id='92db0143' id='f26cc103'/>
    <pointer-type-def type-id='8d521c84' id='2849f622'/>
    <pointer-type-def type-id='2849f622' id='746e4e98'/>
    <pointer-type-def type-id='5dd425c8' id='cf95bace'/>
    <pointer-type-def type-id='cf95bace' id='acb534ec'/>
    <pointer-type-def type-id='412fd54a' id='60c06248'/>
    <pointer-type-def type-id='60c06248' id='b0dae046'/>
    <qualified-type-def type-id='c095cde1' const='yes' id='ad42e870'/>
    <pointer-type-def type-id='ad42e870' id='1a53c5ae'/>
    <qualified-type-def type-id='92db0143' const='yes' id='d93a4750'/>
    <pointer-type-def type-id='d93a4750' id='70be850e'/>
    <qualified-type-def type-id='d6925d9d' const='yes' id='d5288232'/>
    <pointer-type-def type-id='d5288232' id='a6c4cbc8'/>
    <qualified-type-def type-id='8d521c84' const='yes' id='14abbc35'/>
    <pointer-type-def type-id='14abbc35' id='a95924cd'/>
    <qualified-type-def type-id='5dd425c8' const='yes' id='206cb1e1'/>
    <pointer-type-def type-id='206cb1e1' id='d61be291'/>
    <qualified-type-def type-id='f3191adb' const='yes' id='ce5e4822'/>
    <pointer-type-def type-id='ce5e4822' id='e66b6498'/>
    <qualified-type-def type-id='f9195360' const='yes' id='0a133657'/>
    <pointer-type-def type-id='0a133657' id='593ec6c7'/>
    <qualified-type-def type-id='5d645a66' const='yes' id='b3aa70f5'/>
    <pointer-type-def type-id='b3aa70f5' id='b44faf0d'/>
    <qualified-type-def type-id='412fd54a' const='yes' id='ee0d5617'/>
    <pointer-type-def type-id='ee0d5617' id='fbfec207'/>
    <qualified-type-def type-id='a84c031d' const='yes' id='9b45d938'/>
    <pointer-type-def type-id='9b45d938' id='80f4b756'/>
    <qualified-type-def type-id='80f4b756' const='yes' id='b99c00c9'/>
    <pointer-type-def type-id='b99c00c9' id='13956559'/>
    <qualified-type-def type-id='b440e872' const='yes' id='18cef9a3'/>
    <pointer-type-def type-id='18cef9a3' id='96d2d2ab'/>
    <qualified-type-def type-id='7fa9095c' const='yes' id='a41f187b'/>
    <pointer-type-def type-id='a41f187b' id='adf34783'/>
    <qualified-type-def type-id='5221b18a' const='yes' id='9fb24b7f'/>
    <pointer-type-def type-id='9fb24b7f' id='baac96cf'/>
    <pointer-type-def type-id='95e97e5e' id='7292109c'/>
    <pointer-type-def type-id='b440e872' id='3ac36db0'/>
    <pointer-type-def type-id='b59d7dce' id='78c01427'/>
    <pointer-type-def type-id='06b72fe4' id='e37f0342'/>
    <pointer-type-def type-id='149c6638' id='8a121f49'/>
    <pointer-type-def type-id='9c313c2d' id='5d6479ae'/>
    <pointer-type-def type-id='f0981eec' id='807869d3'/>
    <pointer-type-def type-id='301a6e68' id='aaae7ea2'/>
    <pointer-type-def type-id='e0ce8c72' id='fb1da89c'/>
    <pointer-type-def type-id='72434380' id='8d7ae80a'/>
    <pointer-type-def type-id='d56378a9' id='2aa34fa5'/>
    <pointer-type-def type-id='1002e71a' id='21f83f84'/>
    <pointer-type-def type-id='58ae8a1a' id='dc3e07bc'/>
    <pointer-type-def type-id='b3738d83' id='f30b7aa7'/>
    <pointer-type-def type-id='5462c157' id='a1314143'/>
    <pointer-type-def type-id='48b5725f' id='eaa32e2f'/>
    <class-decl name='b4ns_cluster' is-struct='yes' visibility='default' is-declaration-only='yes' id='c095cde1'/>
    <class-decl name='b4ns_config' is-struct='yes' visibility='default' is-declaration-only='yes' id='92db0143'/>
    <class-decl name='b4ns_connection' is-struct='yes' visibility='default' is-declaration-only='yes' id='d6925d9d'/>
    <class-decl name='b4ns_container' is-struct='yes' visibility='default' is-declaration-only='yes' id='8d521c84'/>
    <class-decl name='b4ns_context' is-struct='yes' visibility='default' is-declaration-only='yes' id='5dd425c8'/>
    <class-decl name='b4ns_event' is-struct='yes' visibility='default' is-declaration-only='yes' id='f3191adb'/>
    <class-decl name='b4ns_socket' is-struct='yes' visibility='default' is-declaration-only='yes' id='f9195360'/>
    <class-decl name='b4ns_trap' is-struct='yes' visibility='default' is-declaration-only='yes' id='5d645a66'/>
    <class-decl name='b4ns_verdict' is-struct='yes' visibility='default' is-declaration-only='yes' id='412fd54a'/>
    <class-decl name='seccomp_notif' is-struct='yes' visibility='default' is-declaration-only='yes' id='7fa9095c'/>
    <type-decl name='void' id='48b5725f'/>
    <function-decl name='b4ns_version' mangled-name='b4ns_version' visibility='default' binding='global' elf-symbol-id='b4ns_version@@BYPASS4NETNS_0.1'>
      <return type-id='80f4b756'/>
    </function-decl>
    <function-decl name='b4ns_missing_feature' mangled-name='b4ns_missing_feature' visibility='default' binding='global' elf-symbol-id='b4ns_missing_feature@@BYPASS4NETNS_0.1'>
      <return type-id='80f4b756'/>
    </function-decl>
    <function-decl name='b4ns_context_new' mangled-name='b4ns_context_new' visibility='default' binding='global' elf-symbol-id='b4ns_context_new@@BYPASS4NETNS_0.1'>
      <parameter type-id='acb534ec'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='b4ns_context_free' mangled-name='b4ns_context_free' visibility='default' binding='global' elf-symbol-id='b4ns_context_free@@BYPASS4NETNS_0.1'>
      <parameter type-id='cf95bace'/>
      <return type-id='48b5725f'/>
    </function-decl>
    <function-decl name='b4ns_context_get_container' mangled-name='b4ns_context_get_container' visibility='default' binding='global' elf-symbol-id='b4ns_context_get_container@@BYPASS4NETNS_0.1'>
      <parameter type-id='d61be291'/>
      <parameter type-id='b59d7dce'/>
      <return type-id='2849f622'/>
    </function-decl>
    <function-decl name='b4ns_context_set_alarm' mangled-name='b4ns_context_set_alarm' visibility='default' binding='global' elf-symbol-id='b4ns_context_set_alarm@@BYPASS4NETNS_0.2'>
      <parameter type-id='cf95bace'/>
      <parameter type-id='95e97e5e'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='b4ns_context_give_fd' mangled-name='b4ns_context_give_fd' visibility='default' binding='global' elf-symbol-id='b4ns_context_give_fd@@BYPASS4NETNS_0.2'>
      <parameter type-id='cf95bace'/>
      <parameter type-id='95e97e5e'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='b4ns_context_set_log' mangled-name='b4ns_context_set_log' visibility='default' binding='global' elf-symbol-id='b4ns_context_set_log@@BYPASS4NETNS_0.1'>
      <parameter type-id='cf95bace'/>
      <parameter type-id='d2c83e45'/>
      <parameter type-id='c3af26e9'/>
      <parameter type-id='eaa32e2f'/>
      <return type-id='48b5725f'/>
    </function-decl>
    <function-decl name='b4ns_context_set_container_log' mangled-name='b4ns_context_set_container_log' visibility='default' binding='global' elf-symbol-id='b4ns_context_set_container_log@@BYPASS4NETNS_0.2'>
      <parameter type-id='cf95bace'/>
      <parameter type-id='79922e31'/>
      <parameter type-id='eaa32e2f'/>
      <return type-id='48b5725f'/>
    </function-decl>
    <function-decl name='b4ns_context_get_fd' mangled-name='b4ns_context_get_fd' visibility='default' binding='global' elf-symbol-id='b4ns_context_get_fd@@BYPASS4NETNS_0.1'>
      <parameter type-id='d61be291'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='b4ns_context_dispatch' mangled-name='b4ns_context_dispatch' visibility='default' binding='global' elf-symbol-id='b4ns_context_dispatch@@BYPASS4NETNS_0.1'>
      <parameter type-id='cf95bace'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='b4ns_context_run' mangled-name='b4ns_context_run' visibility='default' binding='global' elf-symbol-id='b4ns_context_run@@BYPASS4NETNS_0.2'>
      <parameter type-id='cf95bace'/>
      <parameter type-id='95e97e5e'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='b4ns_context_fill_pollfds' mangled-name='b4ns_context_fill_pollfds' visibility='default' binding='global' elf-symbol-id='b4ns_context_fill_pollfds@@BYPASS4NETNS_0.1'>
      <parameter type-id='cf95bace'/>
      <parameter type-id='3ac36db0'/>
      <return type-id='b59d7dce'/>
    </function-decl>
    <function-decl name='b4ns_context_dispatch_pollfds' mangled-name='b4ns_context_dispatch_pollfds' visibility='default' binding='global' elf-symbol-id='b4ns_context_dispatch_pollfds@@BYPASS4NETNS_0.1'>
      <parameter type-id='cf95bace'/>
      <parameter type-id='96d2d2ab'/>
      <parameter type-id='b59d7dce'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='b4ns_container_set_threaded' mangled-name='b4ns_container_set_threaded' visibility='default' binding='global' elf-symbol-id='b4ns_container_set_threaded@@BYPASS4NETNS_0.2'>
      <parameter type-id='2849f622'/>
      <parameter type-id='c894953d'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='b4ns_container_serve' mangled-name='b4ns_container_serve' visibility='default' binding='global' elf-symbol-id='b4ns_container_serve@@BYPASS4NETNS_0.2'>
      <parameter type-id='2849f622'/>
      <return type-id='48b5725f'/>
    </function-decl>
    <function-decl name='b4ns_config_new' mangled-name='b4ns_config_new' visibility='default' binding='global' elf-symbol-id='b4ns_config_new@@BYPASS4NETNS_0.1'>
      <parameter type-id='cf95bace'/>
      <parameter type-id='f26cc103'/>
      <return type-id='f26cc103'/>
    </function-decl>
    <function-decl name='b4ns_config_ref' mangled-name='b4ns_config_ref' visibility='default' binding='global' elf-symbol-id='b4ns_config_ref@@BYPASS4NETNS_0.1'>
      <parameter type-id='f26cc103'/>
      <return type-id='f26cc103'/>
    </function-decl>
    <function-decl name='b4ns_config_unref' mangled-name='b4ns_config_unref' visibility='default' binding='global' elf-symbol-id='b4ns_config_unref@@BYPASS4NETNS_0.1'>
      <parameter type-id='f26cc103'/>
      <return type-id='48b5725f'/>
    </function-decl>
    <function-decl name='b4ns_config_get_error' mangled-name='b4ns_config_get_error' visibility='default' binding='global' elf-symbol-id='b4ns_config_get_error@@BYPASS4NETNS_0.1'>
      <parameter type-id='70be850e'/>
      <return type-id='80f4b756'/>
    </function-decl>
    <function-decl name='b4ns_config_set' mangled-name='b4ns_config_set' visibility='default' binding='global' elf-symbol-id='b4ns_config_set@@BYPASS4NETNS_0.1'>
      <parameter type-id='f26cc103'/>
      <parameter type-id='80f4b756'/>
      <parameter type-id='80f4b756'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='b4ns_config_replace' mangled-name='b4ns_config_replace' visibility='default' binding='global' elf-symbol-id='b4ns_config_replace@@BYPASS4NETNS_0.1'>
      <parameter type-id='f26cc103'/>
      <parameter type-id='13956559'/>
      <parameter type-id='78c01427'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='b4ns_config_update' mangled-name='b4ns_config_update' visibility='default' binding='global' elf-symbol-id='b4ns_config_update@@BYPASS4NETNS_0.2'>
      <parameter type-id='f26cc103'/>
      <parameter type-id='80f4b756'/>
      <parameter type-id='13956559'/>
      <parameter type-id='78c01427'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='b4ns_config_set_parent' mangled-name='b4ns_config_set_parent' visibility='default' binding='global' elf-symbol-id='b4ns_config_set_parent@@BYPASS4NETNS_0.1'>
      <parameter type-id='f26cc103'/>
      <parameter type-id='f26cc103'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='b4ns_config_publish' mangled-name='b4ns_config_publish' visibility='default' binding='global' elf-symbol-id='b4ns_config_publish@@BYPASS4NETNS_0.1'>
      <parameter type-id='f26cc103'/>
      <parameter type-id='80f4b756'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='b4ns_config_unpublish' mangled-name='b4ns_config_unpublish' visibility='default' binding='global' elf-symbol-id='b4ns_config_unpublish@@BYPASS4NETNS_0.1'>
      <parameter type-id='f26cc103'/>
      <parameter type-id='80f4b756'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='b4ns_config_share_ports' mangled-name='b4ns_config_share_ports' visibility='default' binding='global' elf-symbol-id='b4ns_config_share_ports@@BYPASS4NETNS_0.3'>
      <parameter type-id='f26cc103'/>
      <parameter type-id='f26cc103'/>
      <parameter type-id='c894953d'/>
      <return type-id='48b5725f'/>
    </function-decl>
    <function-decl name='b4ns_config_get_port' mangled-name='b4ns_config_get_port' visibility='default' binding='global' elf-symbol-id='b4ns_config_get_port@@BYPASS4NETNS_0.1'>
      <parameter type-id='70be850e'/>
      <parameter type-id='b59d7dce'/>
      <parameter type-id='e37f0342'/>
      <parameter type-id='8a121f49'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='b4ns_config_parse_ports' mangled-name='b4ns_config_parse_ports' visibility='default' binding='global' elf-symbol-id='b4ns_config_parse_ports@@BYPASS4NETNS_0.2'>
      <parameter type-id='f26cc103'/>
      <parameter type-id='80f4b756'/>
      <parameter type-id='2bb4d3be'/>
      <parameter type-id='eaa32e2f'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='b4ns_config_ignore' mangled-name='b4ns_config_ignore' visibility='default' binding='global' elf-symbol-id='b4ns_config_ignore@@BYPASS4NETNS_0.1'>
      <parameter type-id='f26cc103'/>
      <parameter type-id='80f4b756'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='b4ns_config_set_ignore_bind' mangled-name='b4ns_config_set_ignore_bind' visibility='default' binding='global' elf-symbol-id='b4ns_config_set_ignore_bind@@BYPASS4NETNS_0.1'>
      <parameter type-id='f26cc103'/>
      <parameter type-id='c894953d'/>
      <return type-id='48b5725f'/>
    </function-decl>
    <function-decl name='b4ns_config_set_switching' mangled-name='b4ns_config_set_switching' visibility='default' binding='global' elf-symbol-id='b4ns_config_set_switching@@BYPASS4NETNS_0.1'>
      <parameter type-id='f26cc103'/>
      <parameter type-id='c894953d'/>
      <return type-id='48b5725f'/>
    </function-decl>
    <function-decl name='b4ns_config_set_strict' mangled-name='b4ns_config_set_strict' visibility='default' binding='global' elf-symbol-id='b4ns_config_set_strict@@BYPASS4NETNS_0.1'>
      <parameter type-id='f26cc103'/>
      <parameter type-id='c3a0036b'/>
      <return type-id='48b5725f'/>
    </function-decl>
    <function-decl name='b4ns_container_attach' mangled-name='b4ns_container_attach' visibility='default' binding='global' elf-symbol-id='b4ns_container_attach@@BYPASS4NETNS_0.1'>
      <parameter type-id='cf95bace'/>
      <parameter type-id='f26cc103'/>
      <parameter type-id='95e97e5e'/>
      <parameter type-id='587f89d2'/>
      <parameter type-id='f0981eec'/>
      <parameter type-id='746e4e98'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='b4ns_container_add_notify_fd' mangled-name='b4ns_container_add_notify_fd' visibility='default' binding='global' elf-symbol-id='b4ns_container_add_notify_fd@@BYPASS4NETNS_0.1'>
      <parameter type-id='2849f622'/>
      <parameter type-id='95e97e5e'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='b4ns_container_handle_request' mangled-name='b4ns_container_handle_request' visibility='default' binding='global' elf-symbol-id='b4ns_container_handle_request@@BYPASS4NETNS_0.1'>
      <parameter type-id='2849f622'/>
      <parameter type-id='95e97e5e'/>
      <parameter type-id='adf34783'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='b4ns_container_detach' mangled-name='b4ns_container_detach' visibility='default' binding='global' elf-symbol-id='b4ns_container_detach@@BYPASS4NETNS_0.1'>
      <parameter type-id='2849f622'/>
      <return type-id='48b5725f'/>
    </function-decl>
    <function-decl name='b4ns_container_ref' mangled-name='b4ns_container_ref' visibility='default' binding='global' elf-symbol-id='b4ns_container_ref@@BYPASS4NETNS_0.1'>
      <parameter type-id='2849f622'/>
      <return type-id='2849f622'/>
    </function-decl>
    <function-decl name='b4ns_container_unref' mangled-name='b4ns_container_unref' visibility='default' binding='global' elf-symbol-id='b4ns_container_unref@@BYPASS4NETNS_0.1'>
      <parameter type-id='2849f622'/>
      <return type-id='48b5725f'/>
    </function-decl>
    <function-decl name='b4ns_container_set_name' mangled-name='b4ns_container_set_name' visibility='default' binding='global' elf-symbol-id='b4ns_container_set_name@@BYPASS4NETNS_0.1'>
      <parameter type-id='2849f622'/>
      <parameter type-id='80f4b756'/>
      <return type-id='48b5725f'/>
    </function-decl>
    <function-decl name='b4ns_container_get_name' mangled-name='b4ns_container_get_name' visibility='default' binding='global' elf-symbol-id='b4ns_container_get_name@@BYPASS4NETNS_0.1'>
      <parameter type-id='a95924cd'/>
      <return type-id='80f4b756'/>
    </function-decl>
    <function-decl name='b4ns_container_is_attached' mangled-name='b4ns_container_is_attached' visibility='default' binding='global' elf-symbol-id='b4ns_container_is_attached@@BYPASS4NETNS_0.1'>
      <parameter type-id='a95924cd'/>
      <return type-id='c894953d'/>
    </function-decl>
    <function-decl name='b4ns_container_has_process' mangled-name='b4ns_container_has_process' visibility='default' binding='global' elf-symbol-id='b4ns_container_has_process@@BYPASS4NETNS_0.1'>
      <parameter type-id='a95924cd'/>
      <parameter type-id='587f89d2'/>
      <return type-id='c894953d'/>
    </function-decl>
    <function-decl name='b4ns_container_get_config' mangled-name='b4ns_container_get_config' visibility='default' binding='global' elf-symbol-id='b4ns_container_get_config@@BYPASS4NETNS_0.1'>
      <parameter type-id='a95924cd'/>
      <return type-id='f26cc103'/>
    </function-decl>
    <function-decl name='b4ns_container_get_port' mangled-name='b4ns_container_get_port' visibility='default' binding='global' elf-symbol-id='b4ns_container_get_port@@BYPASS4NETNS_0.1'>
      <parameter type-id='2849f622'/>
      <parameter type-id='b59d7dce'/>
      <parameter type-id='e37f0342'/>
      <parameter type-id='8a121f49'/>
      <parameter type-id='7292109c'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='b4ns_container_get_slow_listener' mangled-name='b4ns_container_get_slow_listener' visibility='default' binding='global' elf-symbol-id='b4ns_container_get_slow_listener@@BYPASS4NETNS_0.1'>
      <parameter type-id='2849f622'/>
      <parameter type-id='b59d7dce'/>
      <parameter type-id='e37f0342'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='b4ns_reason_describe' mangled-name='b4ns_reason_describe' visibility='default' binding='global' elf-symbol-id='b4ns_reason_describe@@BYPASS4NETNS_0.1'>
      <parameter type-id='700ce2ce'/>
      <return type-id='80f4b756'/>
    </function-decl>
    <function-decl name='b4ns_config_set_policy' mangled-name='b4ns_config_set_policy' visibility='default' binding='global' elf-symbol-id='b4ns_config_set_policy@@BYPASS4NETNS_0.1'>
      <parameter type-id='f26cc103'/>
      <parameter type-id='d4a9fa25'/>
      <parameter type-id='eaa32e2f'/>
      <return type-id='48b5725f'/>
    </function-decl>
    <function-decl name='b4ns_container_get_verdict' mangled-name='b4ns_container_get_verdict' visibility='default' binding='global' elf-symbol-id='b4ns_container_get_verdict@@BYPASS4NETNS_0.1'>
      <parameter type-id='2849f622'/>
      <parameter type-id='baac96cf'/>
      <parameter type-id='6b2697b0'/>
      <parameter type-id='b0dae046'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='b4ns_verdict_free' mangled-name='b4ns_verdict_free' visibility='default' binding='global' elf-symbol-id='b4ns_verdict_free@@BYPASS4NETNS_0.1'>
      <parameter type-id='60c06248'/>
      <return type-id='48b5725f'/>
    </function-decl>
    <function-decl name='b4ns_verdict_get_action' mangled-name='b4ns_verdict_get_action' visibility='default' binding='global' elf-symbol-id='b4ns_verdict_get_action@@BYPASS4NETNS_0.1'>
      <parameter type-id='fbfec207'/>
      <return type-id='5ba8b538'/>
    </function-decl>
    <function-decl name='b4ns_verdict_get_reason' mangled-name='b4ns_verdict_get_reason' visibility='default' binding='global' elf-symbol-id='b4ns_verdict_get_reason@@BYPASS4NETNS_0.1'>
      <parameter type-id='fbfec207'/>
      <return type-id='700ce2ce'/>
    </function-decl>
    <function-decl name='b4ns_verdict_get_destination' mangled-name='b4ns_verdict_get_destination' visibility='default' binding='global' elf-symbol-id='b4ns_verdict_get_destination@@BYPASS4NETNS_0.1'>
      <parameter type-id='fbfec207'/>
      <parameter type-id='e37f0342'/>
      <return type-id='6b2697b0'/>
    </function-decl>
    <function-decl name='b4ns_verdict_get_target' mangled-name='b4ns_verdict_get_target' visibility='default' binding='global' elf-symbol-id='b4ns_verdict_get_target@@BYPASS4NETNS_0.1'>
      <parameter type-id='fbfec207'/>
      <parameter type-id='e37f0342'/>
      <return type-id='6b2697b0'/>
    </function-decl>
    <function-decl name='b4ns_verdict_keep' mangled-name='b4ns_verdict_keep' visibility='default' binding='global' elf-symbol-id='b4ns_verdict_keep@@BYPASS4NETNS_0.1'>
      <parameter type-id='60c06248'/>
      <return type-id='48b5725f'/>
    </function-decl>
    <function-decl name='b4ns_verdict_refuse' mangled-name='b4ns_verdict_refuse' visibility='default' binding='global' elf-symbol-id='b4ns_verdict_refuse@@BYPASS4NETNS_0.1'>
      <parameter type-id='60c06248'/>
      <parameter type-id='95e97e5e'/>
      <return type-id='48b5725f'/>
    </function-decl>
    <function-decl name='b4ns_verdict_redirect' mangled-name='b4ns_verdict_redirect' visibility='default' binding='global' elf-symbol-id='b4ns_verdict_redirect@@BYPASS4NETNS_0.1'>
      <parameter type-id='60c06248'/>
      <parameter type-id='baac96cf'/>
      <parameter type-id='6b2697b0'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='b4ns_verdict_supply' mangled-name='b4ns_verdict_supply' visibility='default' binding='global' elf-symbol-id='b4ns_verdict_supply@@BYPASS4NETNS_0.1'>
      <parameter type-id='60c06248'/>
      <parameter type-id='95e97e5e'/>
      <return type-id='48b5725f'/>
    </function-decl>
    <function-decl name='b4ns_container_list_sockets' mangled-name='b4ns_container_list_sockets' visibility='default' binding='global' elf-symbol-id='b4ns_container_list_sockets@@BYPASS4NETNS_0.1'>
      <parameter type-id='2849f622'/>
      <parameter type-id='51cade0c'/>
      <parameter type-id='eaa32e2f'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='b4ns_container_lookup_socket' mangled-name='b4ns_container_lookup_socket' visibility='default' binding='global' elf-symbol-id='b4ns_container_lookup_socket@@BYPASS4NETNS_0.1'>
      <parameter type-id='2849f622'/>
      <parameter type-id='587f89d2'/>
      <parameter type-id='95e97e5e'/>
      <parameter type-id='51cade0c'/>
      <parameter type-id='eaa32e2f'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='b4ns_socket_get_kind' mangled-name='b4ns_socket_get_kind' visibility='default' binding='global' elf-symbol-id='b4ns_socket_get_kind@@BYPASS4NETNS_0.1'>
      <parameter type-id='593ec6c7'/>
      <return type-id='30ac8066'/>
    </function-decl>
    <function-decl name='b4ns_socket_get_cookie' mangled-name='b4ns_socket_get_cookie' visibility='default' binding='global' elf-symbol-id='b4ns_socket_get_cookie@@BYPASS4NETNS_0.1'>
      <parameter type-id='593ec6c7'/>
      <return type-id='9c313c2d'/>
    </function-decl>
    <function-decl name='b4ns_socket_get_name' mangled-name='b4ns_socket_get_name' visibility='default' binding='global' elf-symbol-id='b4ns_socket_get_name@@BYPASS4NETNS_0.1'>
      <parameter type-id='593ec6c7'/>
      <parameter type-id='5305a4c1'/>
      <parameter type-id='e37f0342'/>
      <return type-id='6b2697b0'/>
    </function-decl>
    <function-decl name='b4ns_socket_get_protocol' mangled-name='b4ns_socket_get_protocol' visibility='default' binding='global' elf-symbol-id='b4ns_socket_get_protocol@@BYPASS4NETNS_0.1'>
      <parameter type-id='593ec6c7'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='b4ns_socket_get_bytes' mangled-name='b4ns_socket_get_bytes' visibility='default' binding='global' elf-symbol-id='b4ns_socket_get_bytes@@BYPASS4NETNS_0.1'>
      <parameter type-id='593ec6c7'/>
      <parameter type-id='5d6479ae'/>
      <parameter type-id='5d6479ae'/>
      <return type-id='c894953d'/>
    </function-decl>
    <function-decl name='b4ns_container_update_counters' mangled-name='b4ns_container_update_counters' visibility='default' binding='global' elf-symbol-id='b4ns_container_update_counters@@BYPASS4NETNS_0.3'>
      <parameter type-id='2849f622'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='b4ns_container_get_counter' mangled-name='b4ns_container_get_counter' visibility='default' binding='global' elf-symbol-id='b4ns_container_get_counter@@BYPASS4NETNS_0.1'>
      <parameter type-id='a95924cd'/>
      <parameter type-id='2800ac2a'/>
      <return type-id='9c313c2d'/>
    </function-decl>
    <function-decl name='b4ns_container_get_kept' mangled-name='b4ns_container_get_kept' visibility='default' binding='global' elf-symbol-id='b4ns_container_get_kept@@BYPASS4NETNS_0.1'>
      <parameter type-id='a95924cd'/>
      <parameter type-id='700ce2ce'/>
      <return type-id='9c313c2d'/>
    </function-decl>
    <function-decl name='b4ns_container_get_kept_address' mangled-name='b4ns_container_get_kept_address' visibility='default' binding='global' elf-symbol-id='b4ns_container_get_kept_address@@BYPASS4NETNS_0.2'>
      <parameter type-id='2849f622'/>
      <parameter type-id='700ce2ce'/>
      <parameter type-id='b59d7dce'/>
      <parameter type-id='e37f0342'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='b4ns_context_set_event_handler' mangled-name='b4ns_context_set_event_handler' visibility='default' binding='global' elf-symbol-id='b4ns_context_set_event_handler@@BYPASS4NETNS_0.1'>
      <parameter type-id='cf95bace'/>
      <parameter type-id='95e77977'/>
      <parameter type-id='eaa32e2f'/>
      <return type-id='48b5725f'/>
    </function-decl>
    <function-decl name='b4ns_event_get_type' mangled-name='b4ns_event_get_type' visibility='default' binding='global' elf-symbol-id='b4ns_event_get_type@@BYPASS4NETNS_0.1'>
      <parameter type-id='e66b6498'/>
      <return type-id='b7c71053'/>
    </function-decl>
    <function-decl name='b4ns_event_get_container' mangled-name='b4ns_event_get_container' visibility='default' binding='global' elf-symbol-id='b4ns_event_get_container@@BYPASS4NETNS_0.1'>
      <parameter type-id='e66b6498'/>
      <return type-id='2849f622'/>
    </function-decl>
    <function-decl name='b4ns_event_get_socket' mangled-name='b4ns_event_get_socket' visibility='default' binding='global' elf-symbol-id='b4ns_event_get_socket@@BYPASS4NETNS_0.1'>
      <parameter type-id='e66b6498'/>
      <return type-id='593ec6c7'/>
    </function-decl>
    <function-decl name='b4ns_event_get_reason' mangled-name='b4ns_event_get_reason' visibility='default' binding='global' elf-symbol-id='b4ns_event_get_reason@@BYPASS4NETNS_0.1'>
      <parameter type-id='e66b6498'/>
      <return type-id='700ce2ce'/>
    </function-decl>
    <function-decl name='b4ns_context_set_connection_handler' mangled-name='b4ns_context_set_connection_handler' visibility='default' binding='global' elf-symbol-id='b4ns_context_set_connection_handler@@BYPASS4NETNS_0.3'>
      <parameter type-id='cf95bace'/>
      <parameter type-id='d3d87187'/>
      <parameter type-id='eaa32e2f'/>
      <return type-id='48b5725f'/>
    </function-decl>
    <function-decl name='b4ns_container_list_refusals' mangled-name='b4ns_container_list_refusals' visibility='default' binding='global' elf-symbol-id='b4ns_container_list_refusals@@BYPASS4NETNS_0.3'>
      <parameter type-id='2849f622'/>
      <parameter type-id='d3d87187'/>
      <parameter type-id='eaa32e2f'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='b4ns_connection_get_outcome' mangled-name='b4ns_connection_get_outcome' visibility='default' binding='global' elf-symbol-id='b4ns_connection_get_outcome@@BYPASS4NETNS_0.3'>
      <parameter type-id='a6c4cbc8'/>
      <return type-id='c8c82d8e'/>
    </function-decl>
    <function-decl name='b4ns_connection_get_cause' mangled-name='b4ns_connection_get_cause' visibility='default' binding='global' elf-symbol-id='b4ns_connection_get_cause@@BYPASS4NETNS_0.3'>
      <parameter type-id='a6c4cbc8'/>
      <return type-id='80f4b756'/>
    </function-decl>
    <function-decl name='b4ns_connection_is_inbound' mangled-name='b4ns_connection_is_inbound' visibility='default' binding='global' elf-symbol-id='b4ns_connection_is_inbound@@BYPASS4NETNS_0.3'>
      <parameter type-id='a6c4cbc8'/>
      <return type-id='c894953d'/>
    </function-decl>
    <function-decl name='b4ns_connection_get_protocol' mangled-name='b4ns_connection_get_protocol' visibility='default' binding='global' elf-symbol-id='b4ns_connection_get_protocol@@BYPASS4NETNS_0.3'>
      <parameter type-id='a6c4cbc8'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='b4ns_connection_get_thread' mangled-name='b4ns_connection_get_thread' visibility='default' binding='global' elf-symbol-id='b4ns_connection_get_thread@@BYPASS4NETNS_0.3'>
      <parameter type-id='a6c4cbc8'/>
      <return type-id='587f89d2'/>
    </function-decl>
    <function-decl name='b4ns_connection_get_name' mangled-name='b4ns_connection_get_name' visibility='default' binding='global' elf-symbol-id='b4ns_connection_get_name@@BYPASS4NETNS_0.3'>
      <parameter type-id='a6c4cbc8'/>
      <parameter type-id='5305a4c1'/>
      <parameter type-id='e37f0342'/>
      <return type-id='6b2697b0'/>
    </function-decl>
    <function-decl name='b4ns_cluster_new' mangled-name='b4ns_cluster_new' visibility='default' binding='global' elf-symbol-id='b4ns_cluster_new@@BYPASS4NETNS_0.1'>
      <parameter type-id='cf95bace'/>
      <return type-id='a13a2e59'/>
    </function-decl>
    <function-decl name='b4ns_cluster_free' mangled-name='b4ns_cluster_free' visibility='default' binding='global' elf-symbol-id='b4ns_cluster_free@@BYPASS4NETNS_0.1'>
      <parameter type-id='a13a2e59'/>
      <return type-id='48b5725f'/>
    </function-decl>
    <function-decl name='b4ns_cluster_set' mangled-name='b4ns_cluster_set' visibility='default' binding='global' elf-symbol-id='b4ns_cluster_set@@BYPASS4NETNS_0.1'>
      <parameter type-id='a13a2e59'/>
      <parameter type-id='80f4b756'/>
      <parameter type-id='80f4b756'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='b4ns_cluster_start' mangled-name='b4ns_cluster_start' visibility='default' binding='global' elf-symbol-id='b4ns_cluster_start@@BYPASS4NETNS_0.1'>
      <parameter type-id='a13a2e59'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='b4ns_cluster_get_error' mangled-name='b4ns_cluster_get_error' visibility='default' binding='global' elf-symbol-id='b4ns_cluster_get_error@@BYPASS4NETNS_0.1'>
      <parameter type-id='1a53c5ae'/>
      <return type-id='80f4b756'/>
    </function-decl>
    <function-decl name='b4ns_options_copy' mangled-name='b4ns_options_copy' visibility='default' binding='global' elf-symbol-id='b4ns_options_copy@@BYPASS4NETNS_0.1'>
      <parameter type-id='95e97e5e'/>
      <parameter type-id='95e97e5e'/>
      <parameter type-id='dbe32560'/>
      <parameter type-id='eaa32e2f'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='b4ns_config_get_traps' mangled-name='b4ns_config_get_traps' visibility='default' binding='global' elf-symbol-id='b4ns_config_get_traps@@BYPASS4NETNS_0.1'>
      <parameter type-id='70be850e'/>
      <return type-id='f0981eec'/>
    </function-decl>
    <function-decl name='b4ns_config_fit_traps' mangled-name='b4ns_config_fit_traps' visibility='default' binding='global' elf-symbol-id='b4ns_config_fit_traps@@BYPASS4NETNS_0.3'>
      <parameter type-id='70be850e'/>
      <return type-id='f0981eec'/>
    </function-decl>
    <function-decl name='b4ns_filter_load' mangled-name='b4ns_filter_load' visibility='default' binding='global' elf-symbol-id='b4ns_filter_load@@BYPASS4NETNS_0.1'>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='b4ns_filter_load_with' mangled-name='b4ns_filter_load_with' visibility='default' binding='global' elf-symbol-id='b4ns_filter_load_with@@BYPASS4NETNS_0.1'>
      <parameter type-id='f0981eec'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='b4ns_trap_get' mangled-name='b4ns_trap_get' visibility='default' binding='global' elf-symbol-id='b4ns_trap_get@@BYPASS4NETNS_0.1'>
      <parameter type-id='b59d7dce'/>
      <return type-id='b44faf0d'/>
    </function-decl>
    <function-decl name='b4ns_trap_get_level' mangled-name='b4ns_trap_get_level' visibility='default' binding='global' elf-symbol-id='b4ns_trap_get_level@@BYPASS4NETNS_0.1'>
      <parameter type-id='b44faf0d'/>
      <return type-id='09a4eef6'/>
    </function-decl>
    <function-decl name='b4ns_trap_is_in' mangled-name='b4ns_trap_is_in' visibility='default' binding='global' elf-symbol-id='b4ns_trap_is_in@@BYPASS4NETNS_0.3'>
      <parameter type-id='b44faf0d'/>
      <parameter type-id='f0981eec'/>
      <return type-id='c894953d'/>
    </function-decl>
    <function-decl name='b4ns_trap_get_syscall' mangled-name='b4ns_trap_get_syscall' visibility='default' binding='global' elf-symbol-id='b4ns_trap_get_syscall@@BYPASS4NETNS_0.1'>
      <parameter type-id='b44faf0d'/>
      <return type-id='80f4b756'/>
    </function-decl>
    <function-decl name='b4ns_trap_get_errno' mangled-name='b4ns_trap_get_errno' visibility='default' binding='global' elf-symbol-id='b4ns_trap_get_errno@@BYPASS4NETNS_0.1'>
      <parameter type-id='b44faf0d'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='b4ns_trap_get_condition' mangled-name='b4ns_trap_get_condition' visibility='default' binding='global' elf-symbol-id='b4ns_trap_get_condition@@BYPASS4NETNS_0.1'>
      <parameter type-id='b44faf0d'/>
      <parameter type-id='b59d7dce'/>
      <parameter type-id='807869d3'/>
      <parameter type-id='5d6479ae'/>
      <parameter type-id='5d6479ae'/>
      <return type-id='c894953d'/>
    </function-decl>
    <function-decl name='b4ns_trap_get_minimum' mangled-name='b4ns_trap_get_minimum' visibility='default' binding='global' elf-symbol-id='b4ns_trap_get_minimum@@BYPASS4NETNS_0.1'>
      <parameter type-id='b44faf0d'/>
      <parameter type-id='807869d3'/>
      <parameter type-id='5d6479ae'/>
      <return type-id='c894953d'/>
    </function-decl>
    <function-decl name='b4ns_context_set_store' mangled-name='b4ns_context_set_store' visibility='default' binding='global' elf-symbol-id='b4ns_context_set_store@@BYPASS4NETNS_0.1'>
      <parameter type-id='cf95bace'/>
      <parameter type-id='650597fc'/>
      <parameter type-id='eaa32e2f'/>
      <return type-id='48b5725f'/>
    </function-decl>
    <function-decl name='b4ns_context_restore' mangled-name='b4ns_context_restore' visibility='default' binding='global' elf-symbol-id='b4ns_context_restore@@BYPASS4NETNS_0.1'>
      <parameter type-id='cf95bace'/>
      <parameter type-id='80f4b756'/>
      <parameter type-id='95e97e5e'/>
      <return type-id='48b5725f'/>
    </function-decl>
    <function-decl name='b4ns_context_resume' mangled-name='b4ns_context_resume' visibility='default' binding='global' elf-symbol-id='b4ns_context_resume@@BYPASS4NETNS_0.1'>
      <parameter type-id='cf95bace'/>
      <parameter type-id='f26cc103'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <var-decl name='enum_b4ns_log_level' type-id='d2c83e45' mangled-name='enum_b4ns_log_level' visibility='default' elf-symbol-id='enum_b4ns_log_level@@CONSTANTS'/>
    <var-decl name='enum_b4ns_strict' type-id='c3a0036b' mangled-name='enum_b4ns_strict' visibility='default' elf-symbol-id='enum_b4ns_strict@@CONSTANTS'/>
    <var-decl name='enum_b4ns_port_state' type-id='2d67f9a3' mangled-name='enum_b4ns_port_state' visibility='default' elf-symbol-id='enum_b4ns_port_state@@CONSTANTS'/>
    <var-decl name='enum_b4ns_action' type-id='5ba8b538' mangled-name='enum_b4ns_action' visibility='default' elf-symbol-id='enum_b4ns_action@@CONSTANTS'/>
    <var-decl name='enum_b4ns_reason' type-id='700ce2ce' mangled-name='enum_b4ns_reason' visibility='default' elf-symbol-id='enum_b4ns_reason@@CONSTANTS'/>
    <var-decl name='enum_b4ns_socket_kind' type-id='30ac8066' mangled-name='enum_b4ns_socket_kind' visibility='default' elf-symbol-id='enum_b4ns_socket_kind@@CONSTANTS'/>
    <var-decl name='enum_b4ns_name' type-id='5305a4c1' mangled-name='enum_b4ns_name' visibility='default' elf-symbol-id='enum_b4ns_name@@CONSTANTS'/>
    <var-decl name='enum_b4ns_counter' type-id='2800ac2a' mangled-name='enum_b4ns_counter' visibility='default' elf-symbol-id='enum_b4ns_counter@@CONSTANTS'/>
    <var-decl name='enum_b4ns_event_type' type-id='b7c71053' mangled-name='enum_b4ns_event_type' visibility='default' elf-symbol-id='enum_b4ns_event_type@@CONSTANTS'/>
    <var-decl name='enum_b4ns_outcome' type-id='c8c82d8e' mangled-name='enum_b4ns_outcome' visibility='default' elf-symbol-id='enum_b4ns_outcome@@CONSTANTS'/>
    <var-decl name='enum_b4ns_traps' type-id='09a4eef6' mangled-name='enum_b4ns_traps' visibility='default' elf-symbol-id='enum_b4ns_traps@@CONSTANTS'/>
    <var-decl name='macro_B4NS_POLLFDS_MAX' type-id='fc6c044d' mangled-name='macro_B4NS_POLLFDS_MAX' visibility='default' elf-symbol-id='macro_B4NS_POLLFDS_MAX@@CONSTANTS'/>
    <var-decl name='macro_B4NS_ATTACH_MANUAL' type-id='d609ae38' mangled-name='macro_B4NS_ATTACH_MANUAL' visibility='default' elf-symbol-id='macro_B4NS_ATTACH_MANUAL@@CONSTANTS'/>
    <function-type id='301a6e68'>
      <parameter type-id='2849f622'/>
      <parameter type-id='60c06248'/>
      <parameter type-id='eaa32e2f'/>
      <return type-id='48b5725f'/>
    </function-type>
    <function-type id='e0ce8c72'>
      <parameter type-id='2849f622'/>
      <parameter type-id='a6c4cbc8'/>
      <parameter type-id='eaa32e2f'/>
      <return type-id='48b5725f'/>
    </function-type>
    <function-type id='72434380'>
      <parameter type-id='2849f622'/>
      <parameter type-id='d2c83e45'/>
      <parameter type-id='80f4b756'/>
      <parameter type-id='eaa32e2f'/>
      <return type-id='48b5725f'/>
    </function-type>
    <function-type id='d56378a9'>
      <parameter type-id='e66b6498'/>
      <parameter type-id='eaa32e2f'/>
      <return type-id='48b5725f'/>
    </function-type>
    <function-type id='1002e71a'>
      <parameter type-id='593ec6c7'/>
      <parameter type-id='eaa32e2f'/>
      <return type-id='48b5725f'/>
    </function-type>
    <function-type id='58ae8a1a'>
      <parameter type-id='80f4b756'/>
      <parameter type-id='95e97e5e'/>
      <parameter type-id='eaa32e2f'/>
      <return type-id='48b5725f'/>
    </function-type>
    <function-type id='b3738d83'>
      <parameter type-id='80f4b756'/>
      <parameter type-id='eaa32e2f'/>
      <return type-id='48b5725f'/>
    </function-type>
    <function-type id='5462c157'>
      <parameter type-id='d2c83e45'/>
      <parameter type-id='80f4b756'/>
      <parameter type-id='eaa32e2f'/>
      <return type-id='48b5725f'/>
    </function-type>
  </abi-instr>
</abi-corpus>
