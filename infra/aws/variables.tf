variable "name" {
  description = "The stack's name, which is `deployment` in undrift.toml."
  type        = string
  default     = "undrift"
  nullable    = false
}

variable "parameters" {
  description = "The template's parameters, such as { SecretPrefix = \"prod/\" }. docs/aws.md lists them."
  type        = map(string)
  default     = {}
  nullable    = false
}

variable "release" {
  description = "The folder of an unpacked release archive. The default is the one that this module is in."
  type        = string
  default     = null
}

variable "tags" {
  description = "Tags for the stack, its resources and the bucket of its code."
  type        = map(string)
  default     = {}
  nullable    = false
}
