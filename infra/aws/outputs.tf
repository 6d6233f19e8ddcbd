output "deployment" {
  description = "The value of `deployment` in undrift.toml."
  value       = aws_cloudformation_stack.undrift.name
}

output "stack_outputs" {
  description = "The stack's outputs, such as NoticeTopic and RepairRole."
  value       = aws_cloudformation_stack.undrift.outputs
}
