# A deletion shows only in a vault's audit log: Event Grid has no event for it.

resource "azurerm_eventhub_namespace" "audit" {
  name                         = "${var.name}-audit"
  resource_group_name          = var.resource_group_name
  location                     = var.location
  sku                          = "Standard"
  capacity                     = 1
  local_authentication_enabled = var.audit_hub_keys
  minimum_tls_version          = "1.2"
  tags                         = var.tags
}

locals {
  # The provider gives this host only inside a connection string. Service Bus has the same suffix.
  audit_host = "${azurerm_eventhub_namespace.audit.name}${trimprefix(local.bus_host, azurerm_servicebus_namespace.bus.name)}"
}

resource "azurerm_eventhub" "audit" {
  name              = "audit"
  namespace_id      = azurerm_eventhub_namespace.audit.id
  partition_count   = 2
  message_retention = 1
}

# Microsoft documents that a diagnostic setting needs all three rights.
resource "azurerm_eventhub_namespace_authorization_rule" "diagnostics" {
  name                = "diagnostics"
  namespace_name      = azurerm_eventhub_namespace.audit.name
  resource_group_name = var.resource_group_name
  listen              = true
  send                = true
  manage              = true
}

resource "azurerm_monitor_diagnostic_setting" "audit" {
  for_each = local.vaults

  name                           = var.name
  target_resource_id             = data.azurerm_key_vault.protected[each.key].id
  eventhub_name                  = azurerm_eventhub.audit.name
  eventhub_authorization_rule_id = azurerm_eventhub_namespace_authorization_rule.diagnostics.id

  enabled_log {
    category = "AuditEvent"
  }
}
